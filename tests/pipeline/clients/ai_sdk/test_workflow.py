"""The dialect that resumes by chunk index."""

import pytest

import ssepipe
from ssepipe.testing import Cut, Eof, Hangup, Refuse, answer, text

SAME_DELTAS = answer(text("a", "a", "a", "a", "b"))


@pytest.fixture
def client(server):
    return ssepipe.Workflow(server.workflow_url, retry=ssepipe.Retry(max_delay=0.01))


def start_indexes(server):
    return [request.query.get("startIndex") for request in server.requests]


async def test_resumes_at_the_next_index(server, client, tmp_path):
    server.add_answer(SAME_DELTAS)
    server.faults = [Cut(frames=4), Refuse(503), Eof(frames=2), Cut(10)]
    result = await client.ask("Hi").into(tmp_path / "run.sse")
    assert (result.text, start_indexes(server)) == ("aaaab", [None, "4", "4", "6", "6"])
    assert {request.path for request in server.requests[1:]} == {f"/api/workflow/{result.run_id}/stream"}
    assert await ssepipe.replay(tmp_path / "run.sse").result() == result


async def test_a_finished_run_is_read_again_and_resumed_from_a_store(server, client, tmp_path):
    server.add_answer(SAME_DELTAS)
    first = await client.ask("Hi").result()
    server.faults = [Cut(frames=5), Refuse(404)]
    assert (await client.run(first.run_id).into(tmp_path / "runs.sqlite", check=False)).text == "aa"
    assert await client.run(first.run_id).into(tmp_path / "runs.sqlite") == first
    assert start_indexes(server) == [None, None, "5", "5"]


async def test_a_run_that_was_never_named_is_not_started_twice(server, client):
    server.faults = [Hangup()]
    assert (await client.ask("Hi").result(check=False)).status == "incomplete"
    assert len(server.requests) == 1


async def test_done_without_finish_is_no_end(server, client):
    server.add_answer([*text("a"), b"data: [DONE]\n\n"])
    server.faults = [None, Refuse(404)]
    assert (await client.ask("Hi").result(check=False)).status == "incomplete"
