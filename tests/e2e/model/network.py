"""Puts a model server on a real socket."""

import asyncio
import contextlib
import json
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

DONE = b"data: [DONE]\n\n"


def frame(chunk, id=None):
    data = chunk if isinstance(chunk, str) else json.dumps(chunk, ensure_ascii=False)
    return (("" if id is None else f"id: {id}\n") + f"data: {data}\n\n").encode()


@dataclass
class Request:
    method: str
    query: dict
    last_event_id: str | None


@dataclass
class Response:
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    status: int = 200
    cut: bool = False  # the HTTP body is left unfinished
    pause_at: int | None = None  # a position in the body

    def head(self, **more):
        kind = "text/event-stream" if self.status == 200 else "application/json"
        fields = {"Content-Type": kind, "Connection": "close", **self.headers, **more}
        lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        return f"HTTP/1.1 {self.status} X\r\n{lines}\r\n".encode()


@contextlib.asynccontextmanager
async def listening(server):
    """Yields the URL. Each response is also added to `server.sent`."""

    async def handle(reader, writer):
        with contextlib.suppress(ConnectionError, asyncio.IncompleteReadError), contextlib.closing(writer):
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {name.lower(): value.strip() for name, value in (line.split(":", 1) for line in lines)}
            await reader.readexactly(int(headers.get("content-length", 0)))
            method, target, _ = first.split()
            query = dict(parse_qsl(urlsplit(target).query))
            server.sent.append(response := server.respond(Request(method, query, headers.get("last-event-id"))))
            await _write(writer, response)

    listener = await asyncio.start_server(handle, "127.0.0.1", 0)
    with contextlib.closing(listener):
        yield f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"


async def _write(writer, response):
    if response.status == 204:
        return writer.write(response.head())
    writer.write(response.head(**{"Transfer-Encoding": "chunked"}))
    middle = len(response.body) // 2 if response.pause_at is None else response.pause_at
    for piece in filter(None, (response.body[:middle], response.body[middle:])):
        writer.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        await asyncio.sleep(0 if response.pause_at is None else 1.5)
    if not response.cut:
        writer.write(b"0\r\n\r\n")
    return await writer.drain()
