"""A run of 24 hours, over real sockets, on an event loop whose clock jumps to the next timer."""

import asyncio
import selectors
from datetime import UTC, datetime

import pytest
from reactivex.scheduler.eventloop import AsyncIOScheduler

import ssepipe
from ssepipe.testing import Lifetime, Quiet, Server, Stall

CONNECTION, HOUR = 1800, 3600


class _Impatient(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        ready = super().select(0 if timeout else timeout)  # loopback delivers at once
        self.now += 1e-6 if ready or not timeout else timeout
        return ready


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(clock := _Impatient())
        self.time = lambda: clock.now


@pytest.fixture
def run_virtually(monkeypatch):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        clock = runner.get_loop().time  # Rx's schedulers would tell the time of day
        monkeypatch.setattr(AsyncIOScheduler, "now", property(lambda _: datetime.fromtimestamp(clock(), UTC)))
        yield runner.run


def a_day(chunks):
    """The faults of 48 connections: 8 bring the run to its approval, 32 only keepalives, and 8 the rest."""
    pause = 1 + next(n for n, chunk in enumerate(chunks) if chunk["type"] == "data-novo-input-requested")
    before = [len(range(n, pause, 8)) for n in range(8)]
    after = [len(range(n, len(chunks) - pause, 8)) for n in range(8)]
    counts = [*before, *[0] * 32, *after]
    return [(Quiet(frames=0, seconds=CONNECTION, every=15), Lifetime(frames=count)) for count in counts]


@pytest.mark.parametrize("half_open", [False, True])
def test_a_day_with_a_pause_of_sixteen_hours(run_virtually, half_open):
    async def main():
        async with Server() as server:
            meant = server.transcript("run_sample")
            faults = a_day(meant.chunks)
            if half_open:  # during the pause, every connection dies unannounced
                faults[8:40] = [(quiet, Stall(frames=0)) for quiet, _ in faults[8:40]]
            server.faults = faults
            stream = ssepipe.Novo(server.api_key, server.url).run("run_sample")
            assert [chunk.type async for chunk in stream] == [chunk["type"] for chunk in meant.chunks]
            result = await stream.result()
            assert (result.status, result.text, len(server.requests)) == ("completed", meant.text, 48)
            assert asyncio.get_running_loop().time() / HOUR == pytest.approx(25 if half_open else 24, abs=0.1)

    run_virtually(main())


def test_a_service_that_only_falls_silent_is_given_up(run_virtually):
    async def main():
        async with Server(faults=Stall(frames=0)) as server:
            result = await ssepipe.Novo(server.api_key, server.url).run("run_sample").result(check=False)
            assert (result.status, len(server.requests)) == ("incomplete", 9)

    run_virtually(main())
