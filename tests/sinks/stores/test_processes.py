"""Real archiver processes: killed, racing each other, and out of disk."""

import asyncio
import random
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.store_readers import KINDS, logged, rows, tables

import ssepipe
from ssepipe.testing import Stall, run, text, tool

ARCHIVER = Path(__file__).with_name("archiver.py")


@pytest.fixture
def start():
    started = []

    def start(target, *names, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([sys.executable, ARCHIVER, target, *names], **pipes, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def finish(process):
    _, errors = process.communicate()
    assert process.returncode == 0, errors


def until(condition):
    while not condition():
        time.sleep(0.002)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("kills", [2, pytest.param(30, marks=pytest.mark.slow)])
async def test_kills_at_random_moments_lose_and_double_nothing(kills, kind, new_target, start, sse_server, novo):
    chance, target, undisturbed = random.Random(f"{kind}{kills}"), new_target(kind), new_target(kind)
    # Short runs end, and write their derived tables, around the kills. The long one is sure to outlast them.
    names = ["run_long"]
    sse_server.add_run("run_long", run(text(*map(str, range(250 * kills))), tool("count", {}, 1)))
    sse_server.pace = 0.001
    for kill in range(kills):
        names += [f"run_sample_{kill}", f"run_short_{kill}"]
        sse_server.add_run(names[-1], run(text(*"a" * chance.randint(1, 80)), tool("count", {}, 1)))
        requests = len(sse_server.requests)
        process = start(target, *names)
        process.stdout.readline()
        if kill % 4:  # the others die while they open, create or repair the store
            until(lambda: len(sse_server.requests) > requests or process.poll())  # noqa: B023
        time.sleep(chance.uniform(0, 0.15))
        process.kill()
        assert process.wait() == -signal.SIGKILL, process.stderr.read()

    sse_server.pace = 0
    for destination in (target, undisturbed):
        await asyncio.gather(*(novo.run(name).into(destination) for name in names))
    assert tables(target) == tables(undisturbed)
    assert logged(target, "run_long") == sse_server.transcript("run_long").chunks


async def test_a_killed_stream_is_listed_as_incomplete_and_its_question_is_not_asked_twice(
    new_target, start, sse_server, vera
):
    target = new_target("sqlite")
    sse_server.faults = [Stall(frames=8)]
    process = start(target, "question")
    until(lambda: sse_server.requests)
    until(lambda: len(rows(target, "chunks")) == 8)
    process.kill()
    process.wait()

    [row] = rows(target, "results")
    assert (row["status"], row["question"]) == ("incomplete", "What helps?")
    assert row["thread_id"] == sse_server.answers[0].thread_id
    assert [info.status for info in ssepipe.stored(target)] == [None]
    assert ssepipe.load(target, "question").status == "incomplete"

    result = await vera.ask("What helps?", key="question").into(target)
    assert [result.text] == [answer.text for answer in sse_server.answers]
    assert logged(target, "question") == sse_server.answers[0].chunks


@pytest.mark.slow
def test_two_processes_on_the_same_streams_double_nothing(target, start, sse_server):
    sse_server.pace = 0.002
    for process in [start(target, "run_sample", "question") for _ in range(2)]:
        finish(process)
    assert len(sse_server.requests) == 2
    assert logged(target, "run_sample") == sse_server.transcript("run_sample").chunks
    assert logged(target, "question") == sse_server.answers[0].chunks
    assert [row["status"] for row in rows(target, "results")] == ["completed"] * 2


@pytest.mark.parametrize("kind", ["sqlite", "jsonl"])
@pytest.mark.slow
def test_two_processes_write_different_streams_side_by_side(target, start, sse_server):
    sse_server.pace = 0.003
    names = [f"run_sample_{n}" for n in range(6)]
    for process in [start(target, *names[:3]), start(target, *names[3:])]:
        finish(process)
    for name in names:
        assert logged(target, name) == sse_server.transcript(name).chunks
        assert ssepipe.load(target, name).status == "completed"
    assert [row["status"] for row in rows(target, "results")] == ["completed"] * 6


@pytest.mark.parametrize("kind", ["sqlite", "duckdb", "jsonl"])
@pytest.mark.slow
async def test_a_file_that_cannot_grow_names_the_sink_and_the_next_run_resumes(target, start, sse_server, novo):
    chance = random.Random(0)
    sse_server.add_run("run_big", run(text(*(chance.randbytes(2000).hex() for _ in range(1000)))))
    sse_server.faults = [Stall(frames=20, seconds=0.3)]
    process = start(target, "run_big")
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (2**20, 2**20))
    last_line = process.communicate()[1].splitlines()[-1]
    assert f"SinkError: the sink {target} failed" in last_line
    assert any(cause in last_line for cause in ("full", "too large", "not grow")), last_line

    await novo.run("run_big").into(target)
    assert "Last-Event-ID" in sse_server.requests[-1].headers
    assert logged(target, "run_big") == sse_server.transcript("run_big").chunks
