"""Each fault, as a client sees it on the wire."""

import asyncio
import contextlib
import socket

import aiohttp
import pytest
from support.wire import VERA, fetch, novo_stream, resume_vera, session

from ssepipe import testing
from ssepipe.testing import Cut, Eof, RandomFaults, Refuse, Server

QUESTION = {"question": "Dose?"}
DONE = b"data: [DONE]\n\n"


async def test_a_cut_falls_on_any_byte():
    async with Server() as server:
        server.add_run("run_1", [{"type": "text-delta", "id": "t", "delta": "β🌱"}])
        whole = (await novo_stream(server, "run_1")).body
        for at in range(len(whole) + 1):
            server.faults = [Cut(at), Eof(at)]
            cut, ended = await novo_stream(server, "run_1"), await novo_stream(server, "run_1")
            assert (cut.body, cut.cut, ended.body, ended.cut) == (whole[:at], True, whole[:at], False)


def test_a_reset_is_a_tcp_reset():
    with (
        Server(faults=[testing.Reset()]) as server,
        socket.create_connection(("127.0.0.1", server.port)) as peer,
    ):
        key = f"Authorization: Bearer {server.api_key}"
        peer.sendall(f"GET /v1/runs/run_sample/stream HTTP/1.1\r\nHost: test\r\n{key}\r\n\r\n".encode())
        with pytest.raises(ConnectionResetError):
            while peer.recv(65536):
                pass


async def test_a_hangup_takes_the_question():
    async with Server(faults=[testing.Hangup()]) as server:
        with pytest.raises(aiohttp.ServerDisconnectedError):
            await fetch(server, VERA, QUESTION)
        assert [answer.question for answer in server.answers] == ["Dose?"]


async def test_lifetime_ends_between_frames_and_only_novo_says_done():
    async with Server(faults=[testing.Lifetime(frames=3), testing.Lifetime(0.5)]) as server:
        run, answer = await novo_stream(server), await fetch(server, VERA, QUESTION)
    assert (run.ids, run.cut, run.body.endswith(DONE)) == ([0, 1, 2], False, True)
    assert (answer.cut, answer.body.endswith(b"}\n\n"), answer.all("finish")) == (False, True, [])


async def test_a_stall_holds_the_stream_until_the_client_leaves():
    async with Server(faults=[testing.Stall(10)]) as server:
        async with session(server) as http, http.post(VERA, json=QUESTION) as response:
            assert await response.content.readexactly(10) == b'data: {"ty'
            with pytest.raises(TimeoutError):
                await server.until_idle(0.05)
            assert (server.open_streams, server.open_connections, response.content.read_nowait()) == (
                1,
                1,
                b"",
            )
        await server.until_idle()
        assert (await resume_vera(server, response)).chunks == server.answers[0].chunks


async def test_a_quiet_spell_sends_keepalives_and_goes_on():
    async with Server(faults=[testing.Quiet(frames=1, seconds=0.02)]) as server:
        got = await fetch(server, VERA, QUESTION)
        assert got.body.split(b"\n\n")[1] == b": keepalive"
        assert got.chunks == server.answers[0].chunks


async def test_overlap_combines_with_a_cut():
    async with Server(faults=[(testing.Overlap(3), Cut(frames=5))]) as server:
        assert (await novo_stream(server, after=10)).ids == [8, 9, 10, 11, 12]


async def test_replays_that_differ():
    async with Server(faults=[Cut(-1), testing.AnotherAnswer(), testing.DifferentReplay()]) as server:
        first = await fetch(server, VERA, QUESTION)
        draft = server.answers[0].text
        other, revised = await resume_vera(server, first), await resume_vera(server, first)
    assert other.chunks[0] != first.chunks[0] == revised.chunks[0]
    assert revised.text != first.text
    assert (server.answers[0].chunks, server.answers[0].drafts) == (revised.chunks, [draft])


@pytest.mark.parametrize(
    ("refusal", "next_replay", "follow_up"),
    [
        (Refuse(204), 204, 200),
        (Refuse(404), 200, 200),
        (Refuse(503), 200, 200),
        (Refuse(500, "RESUME_UNAVAILABLE"), 200, 200),
        (Refuse(500, "ANSWER_NOT_SAVED"), 500, 200),
        (Refuse(500, "THREAD_NOT_FOUND_ON_RESUME"), 500, 404),
    ],
)
async def test_refused_replays(refusal, next_replay, follow_up):
    async with Server(faults=[Cut(), refusal]) as server:
        cut = await fetch(server, VERA, QUESTION)
        refused = await resume_vera(server, cut)
        assert refused.status == refusal.status
        assert refusal.code is None or refused.json["code"] == refusal.code
        assert (await resume_vera(server, cut)).status == next_replay
        again = await fetch(server, VERA, {**QUESTION, "thread_id": cut.headers["x-thread-id"]})
        assert again.status == follow_up


async def test_a_rate_limit_takes_no_question():
    async with Server(faults=Refuse(429, retry_after=7)) as server:
        for _ in range(2):
            got = await fetch(server, VERA, QUESTION)
            assert (got.status, got.headers["Retry-After"], server.answers) == (429, "7", [])


async def test_random_faults_follow_the_seed_whatever_the_order():
    async def faults(seed, numbers):
        async with Server(faults=0.5, seed=seed) as server:
            await asyncio.gather(*(fetch(server, VERA, {"question": f"Q{n}"}) for n in numbers))
            return {request.question: request.faults for request in server.requests}

    first = await faults(1, range(30))
    assert first == await faults(1, reversed(range(30))) != await faults(2, range(30))
    assert 5 < sum(map(bool, first.values())) < 25


async def test_a_patient_client_outlasts_random_faults():
    async def finish(server, question):
        got = await fetch(server, VERA, {"question": question})
        while got.status == 429:
            got = await fetch(server, VERA, {"question": question})
        first = got
        while not got.all("finish"):
            with contextlib.suppress(aiohttp.ClientConnectionError):
                got = await resume_vera(server, first)
                assert got.status not in (204, 404)
        meant = server.transcript(first.headers["x-thread-id"])
        assert got.chunks == meant.chunks

    async with Server(faults=RandomFaults(1, stall=0.001)) as server:
        await asyncio.gather(*(finish(server, f"Q{n}") for n in range(60)))
    assert len({type(fault) for request in server.requests for fault in request.faults}) == 8
    assert len(server.answers) == 60


async def test_fatal_random_faults_lose_answers():
    async with Server(faults=Cut()) as server:
        answers = [await fetch(server, VERA, {"question": f"Q{n}"}) for n in range(60)]
        server.faults = RandomFaults(1, fatal=True, stall=0.001)
        await asyncio.gather(*(resume_vera(server, answer) for answer in answers), return_exceptions=True)
    assert {204, 404, 500} < {request.status for request in server.requests}


async def test_a_tail_lacks_the_beginning():
    async with Server(faults=[Cut(frames=4), testing.Tail()]) as server:
        server.add_answer(testing.answer(testing.text("Do not ", "take it.")))
        tail = await resume_vera(server, await fetch(server, VERA, QUESTION))
    assert tail.chunks == server.answers[0].chunks[4:]


async def test_a_run_is_met_by_a_page_and_then_by_another_run():
    async with Server(faults=[testing.MaintenancePage(), testing.AnotherAnswer()]) as server:
        page, other = await novo_stream(server), await novo_stream(server)
    assert (page.status, page.headers["Content-Type"]) == (200, "text/html; charset=utf-8")
    assert other.headers["Novo-Run-Id"] == "run_sample_other"
