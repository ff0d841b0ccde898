"""A slow consumer stops the source, also through stock operators."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import reactivex
from reactivex import operators as ops
from support.scripted import wire

import ssepipe
from ssepipe import operators as op
from ssepipe.testing import run, text

COUNT = 20_000
SCRIPT = run(text(*["x" * 200] * COUNT))


async def settled(read):
    """What `read` returns once that has stopped changing."""
    before = None
    while before != (before := read()):
        await asyncio.sleep(0.15)
    return before


@pytest.mark.parametrize("source", ["stream", "merged", "from_http", "replay"])
async def test_a_slow_loop_body(sse_server, tmp_path, source):
    sse_server.add_run("r", SCRIPT)
    novo, read = ssepipe.Novo(idle_timeout=1 if source == "stream" else 60), []
    (tmp_path / "r.sse").write_bytes(wire(*SCRIPT, first_id=0))
    url = f"{sse_server.url}/v1/runs/r/stream"
    chunks = {
        "stream": lambda: novo.run("r"),
        "merged": lambda: reactivex.merge(novo.run("r"), reactivex.empty()),
        "from_http": lambda: ssepipe.from_http(url, headers=novo.headers).pipe(op.frame(), op.decode()),
        "replay": lambda: ssepipe.replay(tmp_path / "r.sse"),
    }[source]().pipe(ops.do_action(read.append), ops.filter(lambda c: c.type == "text-delta"), ops.map(lambda c: 1))
    async with contextlib.aclosing(ssepipe.iterate(chunks)) as ones:
        total = await anext(ones)
        assert await settled(lambda: len(read)) < COUNT / 5
        await asyncio.sleep(1.2 * (source == "stream"))  # past the idle timeout
        assert total + sum([one async for one in ones]) == COUNT
    assert len(sse_server.requests) <= 1  # the idle timeout did not run meanwhile


async def test_a_slow_sink_holds_back_the_other_consumers(sse_server):
    sse_server.add_run("r", run(text(*["x" * 200] * 5 * COUNT)))
    stream, go_on, read = ssepipe.Novo().run("r"), asyncio.Event(), []

    class Slow:
        async def write(self, batch):
            await go_on.wait()

    stream.subscribe(read.append)
    result = asyncio.create_task(stream.into(Slow()))
    assert 0 < await settled(lambda: len(read) or object()) < COUNT
    go_on.set()
    assert len((await result).text) == 1000 * COUNT


async def test_an_item_from_the_loop_does_not_overtake_one_from_a_thread():
    subject = reactivex.Subject()

    def emit():
        with ThreadPoolExecutor() as threads:
            threads.submit(subject.on_next, 1)
        subject.on_next(2)
        subject.on_completed()

    asyncio.get_running_loop().call_soon(emit)
    assert [item async for item in ssepipe.iterate(subject)] == [1, 2]
