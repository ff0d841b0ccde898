"""Reads the test server with plain aiohttp, so that its tests do not rest on ssepipe's clients."""

import json
import re

import aiohttp
import attrs

VERA = "/api/chat/v3"


@attrs.define
class Got:
    status: int
    headers: dict
    body: bytes = b""
    cut: bool = False

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def chunks(self):
        return [json.loads(data) for data in re.findall(rb"^data: (\{.*)\n\n", self.body, re.MULTILINE)]

    @property
    def ids(self):
        return [int(id) for id in re.findall(rb"^id: (\d+)\n", self.body, re.MULTILINE)]

    @property
    def text(self):
        return "".join(chunk["delta"] for chunk in self.all("text-delta"))

    def all(self, type):
        return [chunk for chunk in self.chunks if chunk["type"] == type]

    def one(self, type):
        (chunk,) = self.all(type)
        return chunk


def session(server):
    keys = {"x-api-key": server.api_key, "Authorization": f"Bearer {server.api_key}"}
    return aiohttp.ClientSession(server.url, headers=keys)


async def fetch(server, path, body=None, headers=None):
    method = "GET" if body is None else "POST"
    async with session(server) as http, http.request(method, path, json=body, headers=headers) as response:
        got = Got(response.status, response.headers)
        try:
            async for data in response.content.iter_any():
                got.body += data
        except aiohttp.ClientError:
            got.cut = True
            got.body += response.content._read_nowait(-1)  # aiohttp raises ahead of the bytes it holds
        return got


async def resume_vera(server, earlier):
    return await fetch(server, f"{VERA}/threads/{earlier.headers['x-thread-id']}/stream")


async def novo_stream(server, run="run_sample", after=None):
    return await fetch(server, f"/v1/runs/{run}/stream", headers={} if after is None else {"Last-Event-ID": str(after)})


def user(text):
    return {"id": "u", "role": "user", "parts": [{"type": "text", "text": text}]}


async def chat(server, *messages):
    return await fetch(server, "/api/chat", {"id": "chat 1", "messages": messages, "trigger": "submit-message"})
