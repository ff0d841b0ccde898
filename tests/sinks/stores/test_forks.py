import asyncio
import subprocess
import sys
from pathlib import Path

import pytest
from support.store_readers import logged

from ssepipe.sinks.targets import sink_for
from ssepipe.testing import Stall, run, text

ARCHIVER = [sys.executable, Path(__file__).with_name("forking_archiver.py")]


@pytest.fixture(autouse=True)
def _slow_run(sse_server):
    sse_server.add_run("run_slow", run(text(*map(str, range(200)))))


def test_children_that_are_forked_in_mid_stream_write_to_the_same_store(target, sse_server):
    sse_server.pace = 0.003
    subprocess.run([*ARCHIVER, target, "write"], check=True, timeout=100)
    for name in ("run_slow", "run_sample_0", "run_sample_1"):
        assert logged(target, name) == sse_server.transcript(name).chunks


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_children_publish_files_of_their_own(suffix, sse_server, tmp_path):
    sse_server.pace = 0.003
    subprocess.run([*ARCHIVER, target := tmp_path / f"runs.{suffix}", "write"], check=True, timeout=100)
    results = sink_for(target).to_arrow()
    assert sorted(results["stream_id"].to_pylist()) == ["run_sample_0", "run_sample_1", "run_slow"]


async def test_a_lock_does_not_outlive_its_process_in_a_child(target, sse_server, novo):
    sse_server.faults = [Stall(frames=10)]
    with subprocess.Popen([*ARCHIVER, target, "idle"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"forked\n"
        parent.kill()
        parent.wait()
        await asyncio.wait_for(novo.run("run_slow").into(target), 60)
    assert logged(target, "run_slow") == sse_server.transcript("run_slow").chunks
