"""The server's life cycle, its pace and its pytest plugin."""

import asyncio
import os
import subprocess
import sys
import threading

import pytest
from support.wire import VERA, fetch, novo_stream, resume_vera, session

import ssepipe
from ssepipe import testing
from ssepipe.testing import Cut, Server, Stall, answer


async def test_leaving_drops_open_streams_and_entering_again_restarts():
    server = Server(faults=[Stall(10)])
    async with server:
        url = server.url
        reading = asyncio.create_task(fetch(server, VERA, {"question": "Q"}))
        while not server.open_streams:
            await asyncio.sleep(0.001)
    cut = await reading
    assert (cut.cut, server.open_streams, server.open_connections) == (True, 0, 0)
    async with server:
        assert server.url == url
        assert (await resume_vera(server, cut)).chunks == server.answers[0].chunks


def test_the_blocking_form_leaves_no_thread_and_reports_a_taken_port():
    before = set(threading.enumerate())
    with Server() as server:
        assert asyncio.run(novo_stream(server)).status == 200
        with pytest.raises(OSError, match="address already in use"), Server(port=server.port):
            pass
    assert set(threading.enumerate()) <= before


async def test_a_slow_reader_holds_the_writer_back():
    async with Server() as server:
        server.add_answer(testing.answer(testing.text(*["x" * 4000] * 10_000)))
        async with session(server) as http, http.post(VERA, json={"question": "Q"}) as response:
            with pytest.raises(TimeoutError):
                await server.until_idle(0.5)
            assert (await response.read()).count(b"text-delta") == 10_000
        await server.until_idle()


async def test_pace_holds_back_new_frames_but_not_replayed_ones():
    async with Server(faults=[Cut(frames=5)]) as server:
        cut = await fetch(server, VERA, {"question": "Q"})
        server.pace = 3600
        path = f"{VERA}/threads/{cut.headers['x-thread-id']}/stream"
        async with session(server) as http, http.get(path) as response:
            assert await response.content.readany() == cut.body
            assert server.open_streams == 1


async def test_a_paced_run_arrives_whole():
    async with Server(pace=0.0001) as server:
        assert (await novo_stream(server)).chunks == server.transcript("run_sample").chunks


async def test_the_fixture_points_the_environment_at_its_server(sse_server):
    assert os.environ["VERA_BASE_URL"] == os.environ["NOVO_BASE_URL"] == sse_server.url
    await fetch(sse_server, VERA, {"question": "Private"})
    (request,) = sse_server.requests
    assert (request.question, request.headers["X-Api-Key"]) == ("Private", os.environ["VERA_API_KEY"])
    assert "Private" not in repr(request)
    assert sse_server.api_key not in repr(request)


def test_the_server_runs_without_pytest():
    code = "import sys; sys.modules['pytest'] = None\nfrom ssepipe.testing import Server\nwith Server(): pass"
    subprocess.run([sys.executable, "-c", code], check=True)


async def test_an_answer_finishes_by_the_clock_although_nobody_reads_it():
    async with Server(faults=Cut(frames=3), finish_after=3600) as server:
        slow = await fetch(server, VERA, {"question": "Slow"})
        server.finish_after = 0.02
        quick = await fetch(server, VERA, {"question": "Quick"})
        await asyncio.sleep(0.05)
        assert [(await resume_vera(server, cut)).status for cut in (slow, quick)] == [200, 204]
        server.finish()
        assert (await resume_vera(server, slow)).status == 204


async def test_an_open_connection_gets_the_rest_of_a_finished_answer():
    async with Server(faults=[Stall(frames=3, seconds=0.02)], finish_after=0) as server:
        assert (await fetch(server, VERA, {"question": "Q"})).chunks == server.answers[0].chunks


@pytest.mark.parametrize(
    ("end", "kept"), [("</dru", ""), ("</", ""), ('<cite index="1', ""), (" <30", " <30"), (" <ULN", " <ULN")]
)
async def test_the_transcript_of_a_broken_answer_has_no_half_tag(sse_server, end, kept):
    script = answer(f"Halve it{end}")
    last_delta = max(at for at, chunk in enumerate(script) if chunk["type"] == "text-delta")
    sse_server.add_answer([*script[: last_delta + 1], {"type": "error", "errorText": "Broken"}])
    result = await ssepipe.Vera().ask("Dose?").result(check=False)
    assert (result.text, sse_server.answers[0].text) == (f"Halve it{kept}",) * 2
