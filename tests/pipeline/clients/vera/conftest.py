import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

import ssepipe
from ssepipe.testing import Server

QUICKLY = ssepipe.Retry(max_delay=0.01)


@pytest.fixture
async def server():
    async with Server() as server:
        yield server


@pytest.fixture
def new_client(server):
    return lambda **options: ssepipe.Vera(server.api_key, server.url, retry=QUICKLY, **options)


@pytest.fixture
async def vera(new_client):
    async with new_client() as vera:
        yield vera


@pytest.fixture
def read(server, vera):
    """The `Result` of a scripted answer."""

    def read(script, **options):
        server.add_answer(script)
        return vera.ask("What is the dose?", **options).result(check=False)

    return read


@pytest.fixture
async def ask_for_body():
    """The stream of a `stream=False` question whose response is exactly the given bytes."""
    bodies = []

    async def respond(_):
        return web.Response(body=bodies[-1], content_type="application/json", headers={"x-vera-request-id": "r1"})

    def ask(body, **options):
        bodies.append(body)
        return ssepipe.Vera("a key", str(plain.make_url("")), retry=QUICKLY, **options).ask("Dose?", stream=False)

    app = web.Application()
    app.router.add_post("/api/chat/v3", respond)
    async with TestServer(app, host="127.0.0.1") as plain:
        yield ask
