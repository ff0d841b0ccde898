import asyncio
import time
from datetime import timedelta

import pytest
from reactivex import operators as ops
from reactivex.testing import ReactiveTest, TestScheduler
from support.novo_frames import END, META, START, asked, data, decoded, delta, resolved

import ssepipe
from ssepipe import novo
from ssepipe.operators.core.context import Context
from ssepipe.operators.core.gate import Gate
from ssepipe.testing import Quiet, Stall, run


def stalls(script, *, held=None, leave_at=None, after=60):
    """The virtual times of the signals, up to second 1000."""
    clock, gate, times, passed = TestScheduler(), Gate(), [], []
    source = clock.create_hot_observable(*(ReactiveTest.on_next(at, decoded(chunk)) for at, chunk in script.items()))
    subscription = source.pipe(novo.signal_stalls(after)).subscribe(
        lambda chunk: times.append(clock.clock) if isinstance(chunk, novo.Stalled) else passed.append(chunk),
        scheduler=Context(clock, gate),
    )
    if held:
        clock.schedule_absolute(held[0], lambda *_: gate.hold("consumer"))
        clock.schedule_absolute(held[1], lambda *_: gate.release("consumer"))
    if leave_at:
        clock.schedule_absolute(leave_at, lambda *_: subscription.dispose())
    clock.advance_to(1000)
    assert passed == [decoded(chunk) for chunk in script.values()]
    return times


def test_each_silence_is_signalled_once():
    assert stalls({10: META, 50: delta("a"), 500: delta("b"), 600: END}) == [110, 560]


def test_silence_from_the_start_counts():
    assert stalls({}, after=timedelta(minutes=2)) == [120]


def test_heartbeats_are_healthy():
    assert stalls({15 * beat: data("heartbeat", beat=beat) for beat in range(1, 21)}) == [360]


@pytest.mark.parametrize(
    "script",
    [
        {10: asked("a"), 700: resolved("a")},
        {10: asked("a"), 11: asked("b", "question"), 20: resolved("a"), 700: resolved("b")},
        {10: data("step-terminal", status="paused"), 700: START},
        {10: data("run-meta", status="waiting_for_approval"), 700: resolved("a")},
    ],
)
def test_an_open_pause_is_healthy(script):
    assert stalls(script) == [760]


def test_time_does_not_count_while_the_consumer_holds_the_gate():
    assert stalls({10: META}, held=(20, 500)) == [560]


def test_nothing_follows_disposal():
    assert stalls({10: META}, leave_at=20) == []


def test_the_time_must_be_positive():
    with pytest.raises(ssepipe.UsageError):
        novo.signal_stalls(0)


async def test_keepalives_do_not_hide_a_stall(server, client):
    server.faults = [Quiet(frames=2, every=0.005)]
    stream = client.run("run_sample")
    signal = await stream.pipe(novo.signal_stalls(0.05), ops.first(lambda chunk: isinstance(chunk, novo.Stalled)))
    assert signal.seconds == 0.05
    await server.until_idle()


async def test_another_consumers_backpressure_is_no_stall(server, client):
    server.add_run("run_1", run("Done."))
    server.faults = [Stall(frames=1, seconds=0.01)]
    stream, gate, seen = client.run("run_1"), Gate(), []
    gate.hold("slow")
    stream.subscribe(scheduler=Context(gate=gate))
    stream.pipe(novo.signal_stalls(0.2)).subscribe(seen.append)
    await asyncio.sleep(0.4)
    gate.release("slow")
    await stream.result()
    assert novo.Stalled not in map(type, seen)


async def test_a_consumer_that_blocks_the_loop_is_no_stall(sse_server):
    sse_server.add_run("run_1", run("Done."))
    sse_server.faults = [Stall(frames=1, seconds=0.05)]
    async for chunk in ssepipe.Novo().run("run_1").pipe(novo.signal_stalls(0.4)):
        assert not isinstance(chunk, novo.Stalled)
        if isinstance(chunk, novo.RunMeta):
            time.sleep(0.5)
