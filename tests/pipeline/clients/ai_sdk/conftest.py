import pytest

import ssepipe
from ssepipe.testing import Server


@pytest.fixture
async def server():
    async with Server() as server:
        yield server


@pytest.fixture
async def client(server):
    async with ssepipe.AiSdk(server.chat_url, retry=ssepipe.Retry(max_delay=0.01)) as client:
        yield client
