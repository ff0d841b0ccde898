"""Hands on a response's bytes as they arrive.

It stands between the socket and aiohttp's protocol, and empties aiohttp's buffer after every read. So no
task has to wake for a token, pausing is ours to decide, and a cut finds no bytes in the buffer to discard.
"""

import asyncio
from collections.abc import Callable
from typing import Any

import aiohttp

from ssepipe.http.pacer import pacer_of
from ssepipe.operators.errors import Dropped, LimitExceeded
from ssepipe.operators.gate import Gate
from ssepipe.operators.limits import Limits


class Body(asyncio.BufferedProtocol):
    def __init__(
        self,
        response: aiohttp.ClientResponse,
        emit: Callable[[list[bytes]], None],
        gate: Gate,
        idle_timeout: float | None,
        limits: Limits,
    ) -> None:
        self._content, self._emit, self._gate = response.content, emit, gate
        self._idle_timeout, self._limits = idle_timeout, limits
        self._loop = asyncio.get_running_loop()
        self._pacer = pacer_of(self._loop)
        self._over: asyncio.Future[Exception | None] = self._loop.create_future()
        self._transport = response.connection.transport if response.connection else None
        self._aiohttp: Any = self._transport.get_protocol() if self._transport else None
        self._timer: asyncio.TimerHandle | None = None
        self._heard_at = self._loop.time()
        self._paused = False
        self._size = 0

    async def pump(self) -> None:
        """Return at the end of the body. Raise `Dropped` if it breaks off or falls silent."""
        self._pacer.streams += 1
        try:
            if self._transport:
                self._transport.set_protocol(self)
            if not self._gate.is_open:
                self._pause()
                await self._gate.wait()
                self._resume()
            self._watch_silence()
            self._drain()
            if error := await self._over:
                raise error
        finally:
            self._pacer.streams -= 1
            self._finish(None)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._pacer.buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._heard_at = self._loop.time()
        self._aiohttp.data_received(self._pacer.buffer[:nbytes].tobytes())
        self._drain()
        if self._gate.patient and not self._paused and self._pacer.rests(nbytes, self._resume):
            self._pause()

    def eof_received(self) -> None:
        self._aiohttp.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self._aiohttp.connection_lost(exc)
        self._transport = None
        self._drain()

    def pause_writing(self) -> None:
        self._aiohttp.pause_writing()

    def resume_writing(self) -> None:
        self._aiohttp.resume_writing()

    def _drain(self) -> None:
        content = self._content
        try:
            while not self._over.done() and (data := _take_buffered(content)):
                self._size += len(data)
                if self._size > self._limits.frame_size:
                    self._check_inflation()
                self._emit([data])
                if self._transport and not content.is_eof() and not self._gate.is_open:
                    self._pause()
                    self._gate.when_open(self._resume)
                    return
        except Exception as error:
            self._finish(error)
        if content.is_eof() and not content.exception():
            self._finish(None)
        elif self._transport is None or content.exception():
            self._finish(Dropped("the connection broke"))

    def _check_inflation(self) -> None:
        received = self._content.total_raw_bytes
        if self._size - self._limits.frame_size > received * self._limits.decompression:
            raise LimitExceeded(f"the body inflates more than {self._limits.decompression}-fold (decompression)")

    def _pause(self) -> None:
        if self._transport:
            self._paused = True
            self._transport.pause_reading()

    def _resume(self) -> None:
        if not self._gate.is_open:
            self._gate.when_open(self._resume)
        elif self._transport:
            self._paused, self._heard_at = False, self._loop.time()
            self._transport.resume_reading()
            if self._content.total_bytes > self._size:  # compressed bytes can leave more than one read behind
                self._loop.call_soon(self._drain)

    def _watch_silence(self) -> None:
        # One timer that looks back, since setting one for every read costs more than the read.
        if self._idle_timeout is None:
            return
        silence = 0 if self._paused else self._loop.time() - self._heard_at
        if silence < self._idle_timeout:
            self._timer = self._loop.call_later(self._idle_timeout - silence, self._watch_silence)
        elif self._timer and self._loop.time() - self._timer.when() > 0.05:
            # The loop was blocked, so bytes may be waiting unread.
            self._timer = self._loop.call_later(0.01, self._watch_silence)
        else:
            error = Dropped(f"the connection was silent for {self._idle_timeout:g} s (idle_timeout)")
            error.silence = silence
            self._finish(error)

    def _finish(self, error: Exception | None) -> None:
        if self._timer:
            self._timer.cancel()
        if self._transport and not self._transport.is_closing():
            self._transport.set_protocol(self._aiohttp)  # the connection may go back to a pool
        self._transport = None
        if not self._over.done():
            self._over.set_result(error)


def _take_buffered(content: aiohttp.StreamReader) -> bytes:
    # Private parts, since the public readers refuse buffered bytes once the connection has broken.
    pieces = getattr(content, "_buffer", None)  # an empty body has none
    if not pieces:
        return b""
    if len(pieces) > 1:  # aiohttp restarts its parser for every piece that it hands out
        joined = b"".join(pieces)
        pieces.clear()
        pieces.append(joined)
    return content._read_nowait(-1)
