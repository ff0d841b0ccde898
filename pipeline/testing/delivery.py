"""Writes a reply to its socket, and carries out the faults that happen there."""

import asyncio
import contextlib
import socket
import struct
from bisect import bisect_right
from collections.abc import Callable
from http import HTTPStatus
from itertools import accumulate
from typing import NoReturn

from aiohttp import web

from ssepipe.testing.builders import Chunk
from ssepipe.testing.faults import Cut, Interruption, Lifetime, Quiet, Refuse, Reset, Stall
from ssepipe.testing.reply import KEEPALIVE, Reply

_WRITE_SIZE = 64 * 1024
_RESET_DELAY = 0.01  # a reset discards unsent bytes, so give them time to leave
_CODES = {status.value: status.name for status in HTTPStatus}


def plain_error_body(status: int, code: str | None, message: str) -> Chunk:
    return {"code": code or _CODES.get(status, "ERROR"), "message": message}


def refusal(fault: Refuse, headers: dict[str, str], make_body: Callable[[int, str | None, str], Chunk]) -> web.Response:
    if fault.retry_after is not None:
        headers = {**headers, "Retry-After": str(fault.retry_after)}
    if fault.status == HTTPStatus.NO_CONTENT:
        return web.Response(status=fault.status, headers=headers)
    body = make_body(fault.status, fault.code, "Refused by the test server.")
    return web.json_response(body, status=fault.status, headers=headers)


async def hang_up(http: web.Request, *, reset: bool = False) -> NoReturn:
    if reset:
        await asyncio.sleep(_RESET_DELAY)
    if transport := http.transport:
        if reset:
            no_linger = struct.pack("ii", 1, 0)
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
            transport.abort()
        else:
            transport.close()
    while True:  # aiohttp cancels the handler once the connection is gone
        await asyncio.Event().wait()


class Delivery:
    """One reply on one connection."""

    def __init__(self, http: web.Request, reply: Reply, pace: float) -> None:
        self._http = http
        self._reply = reply
        self._pace = pace
        self._body = memoryview(b"".join(reply.frames))
        self._boundaries = [0, *accumulate(map(len, reply.frames))]
        self._written = 0
        self._response = web.StreamResponse(
            headers={"Content-Type": reply.content_type, "Cache-Control": "no-cache, no-transform"} | reply.headers
        )

    async def send(self, interruptions: list[Interruption]) -> web.StreamResponse:
        with contextlib.suppress(ConnectionError):  # the client may leave whenever it likes
            await self._response.prepare(self._http)
            await self._send_body(interruptions)
        return self._response

    async def _send_body(self, interruptions: list[Interruption]) -> None:
        for fault in sorted(interruptions, key=self._position):
            await self._write_until(self._position(fault))
            match fault:
                case Stall():
                    await self._stall(fault)
                    continue
                case Cut() | Reset():
                    await hang_up(self._http, reset=isinstance(fault, Reset))
                case Lifetime() if self._written < len(self._body):
                    await self._response.write(self._reply.farewell)
            return
        await self._write_until(len(self._body))
        self._reply.progress.whole = True

    def _position(self, fault: Interruption) -> int:
        size = len(self._body)
        if fault.frames is not None:
            return self._boundaries[len(self._reply.frames[: fault.frames])]
        position = int(fault.after * size) if isinstance(fault.after, float) else fault.after
        position = len(self._body[:position])
        if isinstance(fault, Lifetime | Quiet):
            return self._boundaries[self._frames_before(position)]
        return position

    def _frames_before(self, position: int) -> int:
        return bisect_right(self._boundaries, position) - 1

    async def _write_until(self, position: int) -> None:
        progress = self._reply.progress
        while self._written < position:
            end = min(position, self._written + _WRITE_SIZE)
            delay = 0.0
            if self._pace:  # frames that an earlier connection carried exist already, so they do not wait
                current = self._frames_before(self._written)
                end = min(end, self._boundaries[max(current + 1, progress.frames)])
                delay = self._pace if current >= progress.frames else 0
            await asyncio.sleep(delay)
            await self._response.write(self._body[self._written : end])  # waits while the socket is full
            self._written = end
            progress.frames = max(progress.frames, self._frames_before(end))

    async def _stall(self, fault: Stall) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(fault.seconds):
                while isinstance(fault, Quiet):
                    await self._response.write(KEEPALIVE)
                    await asyncio.sleep(fault.every)
                await asyncio.Event().wait()
