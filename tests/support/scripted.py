"""A scripted HTTP server on a bare socket, which shares nothing with aiohttp or `ssepipe.testing`."""

import asyncio
import contextlib
import json
from dataclasses import dataclass, field

API_KEY = "secret-key-0451"
DONE = b"data: [DONE]\n\n"


@dataclass
class Reply:
    body: bytes = b""
    status: int = 200
    end: str = "clean"  # clean | cut (no closing HTTP chunk) | silent (open, but nothing more)
    headers: dict = field(default_factory=dict)
    later: bytes = b""  # the rest of the body, sent after `pause` seconds
    pause: float = 0


@dataclass
class Scenario:
    name: str
    client: str  # vera | novo | ai-sdk
    replies: list  # one per request; the last one repeats
    text: str
    status: str = "completed"  # alternatives are separated by "|"
    requests: list | None = None  # "METHOD", or "METHOD last-event-id"
    citations: list | None = None  # (claim, [source ids]); a claim's final period is not compared
    parts: list | None = None  # the message's part types, data-* and step-start left out
    error_mentions: str = ""
    withdraws_text: bool = False
    idle_timeout: float = 10


def frame(chunk, cursor=None):
    head = "" if cursor is None else f"id: {cursor}\n"
    return f"{head}data: {json.dumps(chunk)}\n\n".encode()


def wire(*chunks, first_id=None):
    ids = [None if first_id is None else first_id + n for n in range(len(chunks))]
    return b"".join(map(frame, chunks, ids))


def text_block(*deltas, id="text-1", closed=True):
    chunks = [{"type": "text-start", "id": id}]
    chunks += [{"type": "text-delta", "id": id, "delta": delta} for delta in deltas]
    return chunks + [{"type": "text-end", "id": id}] * closed


@contextlib.asynccontextmanager
async def serving(answer):
    """Serve `answer(request number, headers) -> Reply`; yield (base URL, requests seen)."""
    seen = []

    async def handle(reader, writer):
        with contextlib.suppress(ConnectionError, asyncio.IncompleteReadError), contextlib.closing(writer):
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {k.lower(): v.strip() for k, v in (line.split(":", 1) for line in lines)}
            await reader.readexactly(int(headers.get("content-length", 0)))
            method, path, _ = first.split()
            seen.append((method, path, headers))
            reply = answer(len(seen) - 1, headers)
            sent = {
                "Content-Type": "text/event-stream" if reply.status == 200 else "application/json",
                "Connection": "close",
                "x-thread-id": "thread_1",
                "x-vera-request-id": "req_1",
                "Novo-Run-Id": "run_1",
                **({} if reply.status == 204 else {"Transfer-Encoding": "chunked"}),
                **reply.headers,
            }
            head = "".join(f"{name}: {value}\r\n" for name, value in sent.items())
            writer.write(f"HTTP/1.1 {reply.status} X\r\n{head}\r\n".encode())
            if reply.body:
                writer.write(b"%x\r\n%s\r\n" % (len(reply.body), reply.body))
            if reply.later:
                await asyncio.sleep(reply.pause)
                writer.write(b"%x\r\n%s\r\n" % (len(reply.later), reply.later))
            if reply.end == "clean" and reply.status != 204:
                writer.write(b"0\r\n\r\n")
            await writer.drain()
            if reply.end == "silent":
                await reader.read()

    server = await asyncio.start_server(handle, "127.0.0.1", 0, backlog=1024)
    with contextlib.closing(server):
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", seen


def replying(*replies):
    """Serve one reply to each request, and the last to all further ones."""
    return serving(lambda n, _: replies[min(n, len(replies) - 1)])
