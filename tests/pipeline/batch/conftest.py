import pytest

import ssepipe
from ssepipe.testing import Server


@pytest.fixture
async def server():
    async with Server() as server:
        yield server


@pytest.fixture
def vera(server):
    retry = ssepipe.Retry(attempts=2, first_delay=0.01, max_delay=0.05)
    return ssepipe.Vera(api_key=server.api_key, base_url=server.url, retry=retry)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "answers.sqlite"
