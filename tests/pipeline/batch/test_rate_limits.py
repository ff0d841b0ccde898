import time

import pytest

import ssepipe
from ssepipe.batch.throttle import Throttle
from ssepipe.testing import Cut, Refuse, Stall

QUESTIONS = [f"Case {number}?" for number in range(60)]


async def test_one_429_holds_back_every_later_request(server, vera):
    times = []

    def faults(request):
        times.append(time.monotonic())
        return Refuse(429, retry_after="0.3") if len(times) == 1 else Stall(seconds=0.1) if len(times) == 2 else None

    server.faults = faults
    results = await vera.ask_many(QUESTIONS[:6], concurrency=2)
    assert results.counts == {"completed": 6}
    assert min(times[2:]) >= times[0] + 0.3  # a lower bound, which a slow machine cannot break


async def test_a_rate_limit_exhausts_no_budget_and_is_not_hammered(server, vera):
    last = 0

    def faults(request):
        nonlocal last
        if time.monotonic() - last < 0.015:
            return Refuse(429)
        last = time.monotonic()
        return None

    server.faults = faults
    results = await vera.ask_many(QUESTIONS, concurrency=30)
    assert results.counts == {"completed": 60}
    assert len(server.answers) == 60
    assert len(server.requests) < 180


async def test_a_limit_on_open_streams_is_waited_out_however_long_they_take(server, vera):
    server.faults = lambda request: Refuse(429) if server.open_streams else Stall(seconds=0 if server.answers else 0.6)
    assert (await vera.ask_many(QUESTIONS[:3])).counts == {"completed": 3}


async def test_a_cut_answer_is_fetched_again_during_a_pause(server, vera):
    server.faults = [(Stall(10, seconds=0.05), Cut()), Refuse(429, retry_after="0.4")]
    assert (await vera.ask_many(QUESTIONS[:2])).counts == {"completed": 2}
    assert [request.method for request in server.requests] == ["POST", "POST", "GET", "POST"]


async def test_a_limit_that_never_lifts_fails_the_rows(server, vera):
    server.faults = Refuse(429)
    results = await vera.ask_many(QUESTIONS[:6], concurrency=3)
    assert results.counts == {"failed": 6}
    assert all("429" in result.error and result.info.taken is False for result in results)


async def test_a_wait_past_the_limit_stops_the_batch(server, vera):
    server.faults = Refuse(429, retry_after=10**6)
    with pytest.raises(ssepipe.LimitExceeded):
        await vera.ask_many(QUESTIONS, concurrency=2)
    assert len(server.requests) <= 2


async def test_429s_that_come_by_chance_leave_no_gap_between_requests():
    throttle = Throttle(ssepipe.Retry(first_delay=0.001))
    for number in range(30):
        throttle.refused(await throttle.turn(), None) if number % 3 == 0 else throttle.accepted()
    assert throttle.gap == 0
    for _ in range(15):
        throttle.refused(await throttle.turn(), None)
        throttle.accepted()
    assert throttle.gap > 0
