import aiohttp
import pytest

import ssepipe
from ssepipe.testing import Server


@pytest.fixture(scope="session")
def clean():
    """A capture in each dialect, as the server sent it."""

    async def fetch():
        async with Server() as server, aiohttp.ClientSession(server.url) as session:
            keys = {"x-api-key": server.api_key, "Authorization": f"Bearer {server.api_key}"}
            message = {"id": "m", "role": "user", "parts": [{"type": "text", "text": "Hello"}]}
            requests = {
                "vera": session.post("/api/chat/v3", json={"question": "Dose?"}, headers=keys),
                "novo": session.get("/v1/runs/run_sample/stream", headers=keys),
                "novo-worker": session.get("/v1/runs/run_sample/workers/worker_1/stream", headers=keys),
                "ai-sdk": session.post("/api/chat", json={"id": "c", "messages": [message]}),
            }
            return {name: await (await request).read() for name, request in requests.items()}

    return ssepipe.wait(fetch())


@pytest.fixture
def replayed(tmp_path):
    """Saves bytes to a file, and returns the result of replaying it."""

    def replay(content, **options):
        path = tmp_path / "capture.sse"
        path.write_bytes(content)
        return ssepipe.wait(ssepipe.replay(path, **options).result(check=False))

    return replay
