"""The AI SDK's own chat client, through FastAPI with two workers, reloads in mid-answer."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web
from support.ui_messages import assert_shows

import ssepipe
from ssepipe.testing import novo, run, text, tool

HERE = Path(__file__).parent
STEP = [{"type": "finish-step"}, {"type": "start-step"}]
RESTART = novo("model-step-restart", attempt=2, supersededTextIds=["t"], supersededToolCallIds=["draft"])
RUN = run(
    text("Kept. ", id="t"),
    STEP,
    text("A withdrawn draft.", id="t"),
    tool("search", {"query": "withdrawn"}, id="draft"),
    RESTART,
    text("Its ", "successor.", id="t"),
)
# The service pauses in front of the first event that has these bytes.
PAUSES = {"vera": b'"text-end"', "novo": b"model-step-restart", "anthropic": b"citations_delta"}


@pytest.fixture
async def service(sse_server):
    """The sample server, behind a proxy that holds each answer in its middle until it is given a `go`."""
    go = asyncio.Queue()

    async def forward(request):
        async with aiohttp.request(
            request.method, sse_server.url + request.path_qs, headers=request.headers, data=await request.read()
        ) as upstream:
            body = await upstream.read()
        ids = {name: value for name, value in upstream.headers.items() if name.lower() != "transfer-encoding"}
        response = web.StreamResponse(headers=ids)
        await response.prepare(request)
        middle = body.index(await go.get())
        await response.write(body[:middle])
        await go.get()
        await response.write(body[middle:])
        return response

    runner = web.ServerRunner(web.Server(forward), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    yield f"http://127.0.0.1:{runner.addresses[0][1]}", go
    await runner.cleanup()


@pytest.fixture
def workers(service, tmp_path):
    """The URL of the application."""
    addresses = dict.fromkeys(["VERA_BASE_URL", "NOVO_BASE_URL", "ANTHROPIC_BASE_URL"], service[0])
    env = {**os.environ, **addresses, "PYTHONPATH": os.pathsep.join([str(HERE), str(HERE.parents[1])])}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "uvicorn", "relay_app:app", "--workers", "2", "--fd", str(listener.fileno())]
        command += ["--log-level", "warning", "--timeout-graceful-shutdown", "1"]
        with subprocess.Popen(command, cwd=tmp_path, env=env, pass_fds=[listener.fileno()]) as server:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            server.terminate()


async def test_a_reload_in_mid_answer_ends_with_the_result(node, sse_server, service, workers, tmp_path):
    sse_server.add_run("run_1", RUN)
    for name, pause in PAUSES.items():
        service[1].put_nowait(pause)
        page = await asyncio.create_subprocess_exec(
            node, HERE / "ai_reloader.mjs", workers, name, stdout=subprocess.PIPE
        )
        partial = json.loads(await page.stdout.readline())
        assert ssepipe.stored(tmp_path / "answers.sqlite")[-1].status is None
        service[1].put_nowait(None)
        tabs = json.loads((await page.communicate())[0])

        result = ssepipe.load(tmp_path / "answers.sqlite", f"demo/message_{name}")
        assert partial
        assert result.text == (sse_server.transcript("run_1") if name == "novo" else sse_server.answers[-1]).text
        assert result.citations or name == "novo"
        for tab in tabs:
            [message] = tab["messages"]
            assert_shows(message, result)
            assert tab["error"] is None
            assert "withdrawn" not in json.dumps(message)
    assert len(sse_server.requests) == len(PAUSES)
