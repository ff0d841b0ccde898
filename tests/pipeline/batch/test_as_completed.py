import asyncio
import contextlib
import gc
import itertools

import pytest

import ssepipe
from ssepipe.testing import Refuse, Stall, run


@pytest.fixture
def novo(server):
    server.add_run("run_1", run("Done."))
    return ssepipe.Novo(server.api_key, server.url)


async def test_a_slow_answer_holds_up_no_other_and_leaving_closes_it(server, vera, store):
    server.faults = lambda request: Stall() if request.question == "Slow?" else None
    async with contextlib.aclosing(vera.ask_as_completed(["Slow?", "A?", "B?"], concurrency=2, into=store)) as results:
        each = aiter(results)
        assert [(await anext(each)).info.question for _ in range(2)] == ["A?", "B?"]
    await server.until_idle()
    assert {info.question: info.status for info in ssepipe.stored(store)}["Slow?"] == "incomplete"


async def test_a_queue_of_run_ids_is_a_monitor(server, novo, store):
    queue = asyncio.Queue()

    async def run_ids():
        while True:
            yield await queue.get()

    async with contextlib.aclosing(novo.run_as_completed(run_ids(), into=store)) as results:
        for run_id, status in [("run_1", "completed"), ("run_unknown", "failed"), ("run_1", "completed")]:
            queue.put_nowait(run_id)
            result = await anext(aiter(results))
            assert (result.stream_id, result.status) == (run_id, status)
    assert len(server.requests) == 2


async def test_nothing_piles_up(server, novo):
    def alive():
        gc.collect()
        return sum(isinstance(thing, ssepipe.Result | ssepipe.Stream) for thing in gc.get_objects())

    before = alive()
    async with contextlib.aclosing(novo.run_as_completed(itertools.repeat("run_1"), concurrency=3)) as results:
        for _ in range(60):
            await anext(aiter(results))
        await asyncio.sleep(0.1)  # a slow consumer
        assert alive() - before < 15
        assert len(server.requests) <= 60 + 3


async def test_a_refused_key_is_raised_after_the_answers_that_are_paid_for(server, vera):
    server.faults = lambda request: Stall(seconds=0.1) if request.question == "A?" else Refuse(401)
    seen = []
    with pytest.raises(ssepipe.Refused):
        async for result in vera.ask_as_completed(["A?", "B?", "C?"], concurrency=2):
            seen.append(result.status)
    assert (sorted(seen), len(server.requests)) == (["completed", "failed"], 2)


def test_blocking_use(sse_server):
    results = ssepipe.Vera().ask_as_completed(["A?", "A?"], repeats=2)
    assert len({result.stream_id for result in results}) == len(sse_server.answers) == 4
