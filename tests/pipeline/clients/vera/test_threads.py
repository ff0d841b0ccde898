"""Follow-ups, the memory of a thread's sources, and getting back to an answer."""

import asyncio
import json

import pytest

import ssepipe
from ssepipe import operators as op
from ssepipe.testing import AnotherAnswer, Cut, DifferentReplay, Hangup, Refuse, Stall, answer, cite, paper, sources

FIRST = answer(sources(paper(1), paper(2)), cite("Rest.", 1))
FOLLOW_UP = answer(sources(paper(3)), f"{cite('Old', 2)} {cite('new', 3)} {cite('missing', 9)}")


@pytest.fixture(autouse=True)
def scripts(server):
    server.add_answer(FIRST, question="First?")
    server.add_answer(FOLLOW_UP, question="Next?")
    server.add_answer(answer(cite("Both", 1, 3)), question="Last?")


def outcome(result):
    """The ids that were resolved, the count of invented ones, and those left unresolved."""
    cited = [source.source_id for citation in result.citations for source in citation.sources]
    return cited, result.invented_count, result.unresolved_ids


def methods(server):
    return [request.method for request in server.requests]


@pytest.mark.parametrize("stream", [True, False])
async def test_follow_ups_resolve_earlier_sources(server, vera, stream):
    first = await vera.ask("First?", stream=stream).result()
    second = await vera.ask("Next?", thread_id=first.thread_id, stream=stream).result()
    third = await vera.ask("Last?", thread_id=first.thread_id, stream=stream).result()
    assert server.requests[1].json["thread_id"] == first.thread_id == third.thread_id
    assert (outcome(second), outcome(third)) == (([2, 3], 1, []), ([1, 3], 0, []))
    assert [source.source_id for source in third.sources] == [1, 2, 3]


async def test_threads_do_not_share_sources(vera):
    await vera.ask("First?").result()
    assert outcome(await vera.ask("Next?").result()) == ([3], 2, [])


@pytest.mark.parametrize(
    "hand_over",
    [
        lambda first: {"earlier": first},
        lambda first: {"thread_id": first.thread_id, "earlier": first.sources},
        lambda first: {"thread_id": first.thread_id, "earlier": json.loads(json.dumps([s.raw for s in first.sources]))},
    ],
    ids=["result", "sources", "json"],
)
async def test_a_new_client_is_handed_the_earlier_answer(vera, new_client, hand_over):
    first, later = await vera.ask("First?").result(), new_client()
    assert outcome(await later.ask("Next?", **hand_over(first)).result()) == ([2, 3], 1, [])
    assert outcome(await later.ask("Last?", thread_id=first.thread_id).result()) == ([1, 3], 0, [])


async def test_a_thread_never_seen_leaves_misses_unresolved(vera, new_client):
    first, later = await vera.ask("First?").result(), new_client()
    second = await later.ask("Next?", thread_id=first.thread_id).result()
    assert (second.text, outcome(second)) == ("Old new missing", ([3], 0, [2, 9]))
    assert outcome(await later.ask("Last?", thread_id=first.thread_id).result()) == ([3], 0, [1])
    assert outcome(await new_client().ask("Last?", earlier=second).result()) == ([3], 0, [1])


async def test_the_thread_used_longest_ago_is_evicted_whole(new_client):
    vera = new_client(remembered_threads=2)
    kept, evicted = [(await vera.ask("First?").result()).thread_id for _ in range(2)]
    await vera.ask("Last?", thread_id=kept).result()
    await vera.ask("First?").result()
    assert outcome(await vera.ask("Next?", thread_id=kept).result()) == ([2, 3], 1, [])
    assert outcome(await vera.ask("Next?", thread_id=evicted).result()) == ([3], 0, [2, 9])


async def test_after_a_cut_answer_misses_are_unresolved(server, vera, new_client):
    server.faults = [Cut(frames=3), Refuse(204)]
    cut = await vera.ask("First?").result(check=False)
    assert outcome(await vera.ask("Next?", thread_id=cut.thread_id).result()) == ([2, 3], 0, [9])
    assert outcome(await new_client().ask("Next?", earlier=cut).result()) == ([2, 3], 0, [9])


async def test_while_another_answer_runs_misses_are_unresolved(vera):
    first = await vera.ask("First?").result()
    running = vera.ask("Next?", earlier=first)
    await running.connected()
    assert outcome(await vera.ask("Last?", earlier=first).result()) == ([1], 0, [3])
    await running.result()
    assert outcome(await vera.ask("Next?", earlier=first).result()) == ([2, 3], 1, [])


async def test_a_thread_gets_one_question_at_a_time(server, vera):
    server.faults = [Stall(seconds=0.1)] * 3
    opening = vera.ask("First?")
    first = asyncio.ensure_future(opening.result())
    while not opening.ids.thread_id:
        await asyncio.sleep(0.005)
    follow_ups = [vera.ask(question, thread_id=opening.ids.thread_id) for question in ("Next?", "Unwanted?", "Last?")]
    second, unwanted, third = (asyncio.ensure_future(stream.result()) for stream in follow_ups)
    await asyncio.sleep(0)
    unwanted.cancel()
    first, second, third = await asyncio.gather(first, second, third)
    assert [request.question for request in server.requests] == ["First?", "Next?", "Last?"]
    assert (outcome(second), outcome(third)) == (([2, 3], 1, []), ([1, 3], 0, []))


async def test_a_follow_up_from_inside_the_loop_over_an_answer_does_not_wait_for_ever(server, vera, monkeypatch):
    monkeypatch.setattr("ssepipe.clients.vera_threads._HELD_TOO_LONG", 0.05)
    server.add_answer(answer(*["Word "] * 1000), question="Long?")
    server.pace = 0.001
    async for _ in (stream := vera.ask("Long?")):
        assert (await vera.ask("Next?", thread_id=stream.ids.thread_id).result()).status == "completed"
        assert stream.info.status is None
        break


@pytest.mark.parametrize("name", ["a.sqlite", "a.duckdb", "a.jsonl"])
@pytest.mark.parametrize("operators", [(), (op.mend_characters(),)], ids=["plain", "piped"])
async def test_a_follow_up_finds_earlier_sources_in_its_store(vera, new_client, tmp_path, name, operators):
    store = tmp_path / name
    assert outcome(await vera.ask("Next?", earlier=await vera.ask("First?").result()).into(store)) == ([2, 3], 1, [])
    first = await vera.ask("First?").into(store)
    second = await new_client().ask("Next?", thread_id=first.thread_id).pipe(*operators).into(store)
    assert outcome(second) == outcome(ssepipe.load(store, second.stream_id)) == ([2, 3], 0, [9])
    assert [source.source_id for source in second.sources] == [1, 2, 3]
    unstored = await vera.ask("First?").result()
    assert outcome(await new_client().ask("Next?", thread_id=unstored.thread_id).into(store)) == ([3], 0, [2, 9])


async def test_a_refused_follow_up_changes_nothing(server, vera):
    first = await vera.ask("First?").result()
    server.faults = [Refuse(403)]
    with pytest.raises(ssepipe.Refused) as caught:
        await vera.ask("Next?", earlier=first).result()
    assert (caught.value.thread_id, caught.value.request_id[:4]) == (first.thread_id, "req_")
    assert outcome(await vera.ask("Next?", earlier=first).result()) == ([2, 3], 1, [])


async def test_a_recorded_follow_up_keeps_its_earlier_sources(vera, tmp_path):
    second = await vera.ask("Next?", earlier=await vera.ask("First?").result()).into(tmp_path / "next.sse")
    assert await ssepipe.replay(tmp_path / "next.sse").result() == second


async def test_wrong_hand_overs(vera):
    first = await vera.ask("First?").result()
    for options in (
        {"thread_id": "another", "earlier": first},
        {"earlier": first.sources},
        {"thread_id": ""},
        {"thread_id": "t", "earlier": [{"title": "No id"}]},
    ):
        with pytest.raises(ssepipe.UsageError):
            vera.ask("Next?", **options)


async def test_attach(server, vera, new_client):
    first = await vera.ask("First?").result()
    server.faults = [Stall(frames=2), Cut()]
    await vera.ask("Next?", earlier=first).connected()
    attached = await new_client().attach(first.thread_id, earlier=first).result()
    assert (attached.text, outcome(attached)) == ("Old new missing", ([2, 3], 1, []))
    assert methods(server) == ["POST", "POST", "GET", "GET"]
    assert server.requests[-1].path == f"/api/chat/v3/threads/{first.thread_id}/stream"


async def test_attach_with_nothing_to_replay(vera):
    first = await vera.ask("First?").result()
    with pytest.raises(ssepipe.Incomplete) as finished:
        await vera.attach(first.thread_id).result()
    with pytest.raises(ssepipe.Refused) as unknown:
        await vera.attach("no/such thread").result()
    assert (finished.value.http_status, unknown.value.http_status) == (204, 404)


@pytest.mark.parametrize(
    ("replies", "status", "requests"),
    [
        ([], "completed", "POST GET"),
        ([Refuse(204)], "incomplete", "POST GET"),
        ([Refuse(404)], "incomplete", "POST GET"),
        ([Refuse(500, "RESUME_UNAVAILABLE")], "completed", "POST GET GET"),
        ([Refuse(500, "ANSWER_NOT_SAVED")], "completed", "POST GET POST"),
        ([Refuse(500, "THREAD_NOT_FOUND_ON_RESUME")], "completed", "POST GET POST"),
        ([AnotherAnswer()], "incomplete", "POST GET"),
    ],
    ids=repr,
)
async def test_reconnect(server, vera, replies, status, requests):
    server.faults = [Cut(frames=5), *replies]
    result = await vera.ask("First?").result(check=False)
    assert (result.status, result.text, methods(server)) == (status, "Rest.", requests.split())


async def test_a_replay_that_differs_replaces_everything(server, vera):
    leak = {"type": "data-thread-id", "data": "x"}
    server.add_answer(answer(leak, "Rest."), question="Leaky?")
    server.faults = [Cut(frames=5), DifferentReplay()]
    result = await vera.ask("Leaky?").result()
    assert (result.text, len(result.problems)) == ("Revision 1.\n\nRest.", 1)


@pytest.mark.parametrize(
    ("faults", "status", "requests"),
    [
        ([Cut()], "completed", "POST GET"),
        ([Cut(), Refuse(500, "ANSWER_NOT_SAVED")], "completed", "POST GET POST"),
        ([Cut(), Refuse(500, "THREAD_NOT_FOUND_ON_RESUME")], "failed", "POST GET"),
        ([Hangup()], "incomplete", "POST"),
    ],
    ids=repr,
)
async def test_reconnect_in_a_follow_up(server, vera, faults, status, requests):
    first = await vera.ask("First?").result()
    server.faults = faults
    result = await vera.ask("Next?", thread_id=first.thread_id).result(check=False)
    assert (result.status, result.thread_id, methods(server)[1:]) == (status, first.thread_id, requests.split())
    assert status != "completed" or outcome(result) == ([2, 3], 1, [])
