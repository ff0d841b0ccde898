import asyncio

import pytest

import ssepipe


class Stuck:
    def __init__(self, wants):
        self.wants, self.writing, self.closed = wants, asyncio.Event(), False

    async def write(self, batch):
        self.writing.set()
        await asyncio.Event().wait()

    async def close(self, result):
        self.closed = True


@pytest.mark.parametrize("wants", ["answer", pytest.param("log", marks=pytest.mark.slow)])
async def test_a_stuck_sink_does_not_hold_a_cancelled_stream(wants, sse_server, tmp_path):
    sink, store = Stuck(wants), tmp_path / "runs.sqlite"
    writing = asyncio.create_task(ssepipe.Novo().run("run_sample").into(sink, store))
    await sink.writing.wait()
    writing.cancel()
    await asyncio.wait([writing], timeout=30)
    assert (writing.cancelled(), sink.closed) == (True, True)
    assert (await ssepipe.Novo().run("run_sample").into(store)).status == "completed"
