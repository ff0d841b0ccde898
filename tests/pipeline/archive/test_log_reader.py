import asyncio
import json
import subprocess
import sys
from contextlib import aclosing

import pytest
from support.paths import ROOT
from support.store_readers import POSTGRES, execute

import ssepipe
from ssepipe.archive.log_reader import LogReader
from ssepipe.sinks.stores.sql import SqlConnection
from ssepipe.testing import Cut, Refuse, Stall, run, text


async def found(reader, stream_id):
    while not await reader.find(stream_id):
        await asyncio.sleep(0.01)


async def followed(reader, stream_id, seq=0):
    """The payloads, and the last info."""
    pages = [page async for page in reader.follow(stream_id, seq)]
    assert not any(page.info.status for page in pages[:-1])
    return [json.loads(entry.payload) for page in pages for entry in page.entries], pages[-1].info


async def test_a_stream_is_followed_while_it_is_written_and_after(target, sse_server, novo):
    sse_server.add_run("long", run(text(*map(str, range(1500)))))
    sse_server.faults = [Stall(frames=5, seconds=0.4)]
    async with LogReader(target) as reader:
        writing = asyncio.create_task(novo.run("long").into(target))
        await found(reader, "long")
        live = await asyncio.gather(followed(reader, "long"), followed(reader, "long", 700))
        info, sent = (await writing).info, sse_server.transcript("long").chunks
        assert live == [(sent, info), (sent[700:], info)]
        assert await followed(reader, "long", 10**6) == ([], info)


async def test_an_unknown_stream_is_none_or_a_usage_error(target, novo, tmp_path):
    async with LogReader(target) as reader:
        for _ in range(2):
            assert await reader.find("other") is None
            with pytest.raises(ssepipe.UsageError, match="holds no stream"):
                await followed(reader, "other")
            await novo.run("run_sample").into(target)


async def test_followers_share_their_reads_and_a_frozen_one_holds_nobody(new_target, sse_server, novo, monkeypatch):
    await novo.run("run_sample").into(target := new_target("sqlite"))
    reads, chunks = [], SqlConnection.chunks
    monkeypatch.setattr(SqlConnection, "chunks", lambda *given: reads.append(1) or chunks(*given))
    async with LogReader(target) as reader, aclosing(reader.follow("run_sample")) as frozen:
        _, *everyone = await asyncio.gather(anext(frozen), *(followed(reader, "run_sample") for _ in range(200)))
    assert [payloads for payloads, _ in everyone] == [sse_server.transcript("run_sample").chunks] * 200
    assert reads == [1]


async def test_a_stream_that_stopped_short_ends_with_its_error(target, sse_server, novo):
    sse_server.faults = [Cut(frames=10), Refuse(404)]
    result = await novo.run("run_sample").into(target, check=False)
    async with LogReader(target) as reader:
        assert (await followed(reader, "run_sample"))[1] == result.info


@pytest.mark.parametrize("kind", ["sqlite", "jsonl", POSTGRES])
async def test_a_writer_in_another_process_is_followed_until_it_dies(target, sse_server, monkeypatch):
    monkeypatch.setattr("ssepipe.archive.log_reader._DEAD_AFTER", 0.1)
    monkeypatch.setattr("ssepipe.archive.log_reader._PROBE_EVERY", 0)
    sse_server.faults = [Stall(frames=5)]
    writer = subprocess.Popen([sys.executable, ROOT / "tests/sinks/stores/archiver.py", target, "run_sample"])
    try:
        async with LogReader(target) as reader:
            while not ((stored := await reader.find("run_sample")) and stored.count == 5):
                await asyncio.sleep(0.02)
            following = asyncio.create_task(followed(reader, "run_sample"))
            assert not (await asyncio.wait([following], timeout=0.5))[0]
            writer.kill()
            payloads, info = await following
    finally:
        writer.kill()
        writer.wait()
    assert (len(payloads), info.status) == (5, "incomplete")
    assert "died" in info.error


async def test_a_log_with_a_hole_is_an_error(new_target, novo):
    await novo.run("run_sample").into(target := new_target("sqlite"))
    execute(target, "DELETE FROM chunks WHERE seq = 20")
    async with LogReader(target) as reader:
        with pytest.raises(ssepipe.SinkError, match="gap"):
            await followed(reader, "run_sample")
