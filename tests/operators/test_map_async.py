import asyncio

import pytest
import reactivex
from reactivex import operators as ops
from reactivex.scheduler import NewThreadScheduler
from support.offline import collect
from support.scripted import API_KEY, DONE, Reply, serving, text_block, wire

import ssepipe
from ssepipe import operators as op
from ssepipe.bridge.source import produced_by


async def doubled(number):
    for _ in range(number % 3):
        await asyncio.sleep(0)
    return 2 * number


@pytest.mark.parametrize("hop", [[], [ops.observe_on(NewThreadScheduler())]], ids=["on the loop", "from a thread"])
async def test_items_keep_their_order_and_come_before_the_error(hop):
    source = reactivex.concat(reactivex.from_iterable(range(200)), reactivex.throw(KeyError()))
    seen = []
    with pytest.raises(KeyError):
        async for number in ssepipe.iterate(source.pipe(*hop, op.map_async(doubled))):
            seen.append(number)
    assert seen == list(range(0, 400, 2))


async def test_an_exception_from_the_step_ends_the_stream():
    async def inverse(number):
        return 1 / number

    seen = []
    with pytest.raises(ZeroDivisionError):
        async for number in ssepipe.iterate(reactivex.of(1, 0, 2).pipe(op.map_async(inverse))):
            seen.append(number)
    assert seen == [1]


async def test_a_cancelled_step_is_an_error_and_not_a_hang():
    async def cancelled(_):
        raise asyncio.CancelledError

    with pytest.raises(ssepipe.Incomplete):
        await reactivex.of(1).pipe(op.map_async(cancelled))


async def test_the_source_waits_for_a_slow_consumer_and_leaving_cancels_the_step():
    produced, cancelled = [], asyncio.Event()

    async def endless(emit, context):
        while True:
            await context.gate.wait()
            produced.append(len(produced))
            emit(produced[-1:])
            await asyncio.sleep(0)

    async def stuck(number):
        try:
            return number if number < 3 else await asyncio.Future()
        except asyncio.CancelledError:
            cancelled.set()
            raise

    items = ssepipe.iterate(produced_by(endless).pipe(op.map_async(stuck)))
    await anext(items)
    for _ in range(1000):
        await asyncio.sleep(0)
    await items.aclose()
    assert len(produced) < 100
    assert cancelled.is_set()


async def test_the_answer_survives_it():
    async def same(chunk):
        await asyncio.sleep(0)
        return chunk

    reply = Reply(wire({"type": "start"}, *text_block(*"x" * 300), {"type": "finish"}) + DONE)
    async with serving(lambda *_: reply) as (url, _):
        result = await ssepipe.Vera(API_KEY, url).ask("q").pipe(op.map_async(same), op.assemble())
    assert (result.status, result.text, result.thread_id) == ("completed", "x" * 300, "thread_1")


def test_without_a_loop_it_says_so():
    assert isinstance(collect([1], op.map_async(doubled))[1], ssepipe.UsageError)
