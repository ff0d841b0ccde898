import pytest

import ssepipe
from ssepipe.testing import Server


@pytest.fixture
async def server():
    async with Server() as running:
        yield running


@pytest.fixture
async def client(server):
    async with ssepipe.Novo(server.api_key, server.url, retry=ssepipe.Retry(attempts=2, max_delay=0.01)) as made:
        yield made
