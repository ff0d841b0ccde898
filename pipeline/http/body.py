"""Hands on a response's bytes as they arrive.

It stands between the socket and aiohttp's protocol, and empties aiohttp's buffer after every read. So no
task has to wake for a token, pausing is ours to decide, and a cut finds no bytes in the buffer to discard.
"""

import asyncio
from collections.abc import Callable
from typing import Any

import aiohttp
from aiohttp.base_protocol import BaseProtocol

from ssepipe.http.idle_timer import IdleTimer
from ssepipe.http.pacer import pacer_of
from ssepipe.operators.core.gate import Gate
from ssepipe.operators.values.errors import Dropped, LimitExceeded
from ssepipe.operators.values.json_text import count_values
from ssepipe.operators.values.limits import Limits

_MOST_IN_ONE_TURN = 2**20  # bytes; a read can inflate to far more, and other streams must get their turn
_READ_SIZE = 2**17
_WATCHED_READ_SIZE = 2**14  # few enough chunks at a time that they die before the garbage collector looks
_MANY_LINES, _MANY_VALUES = 500_000, 2_000_000

_PRIVATE_PARTS = {aiohttp.StreamReader: ("_buffer", "_read_nowait", "_eof", "_exception"), BaseProtocol: ("_parser",)}
if not all(hasattr(cls, name) for cls, names in _PRIVATE_PARTS.items() for name in names):
    raise ImportError(f"ssepipe cannot read responses with aiohttp {aiohttp.__version__}: install an older version")


class _PassingReader(aiohttp.StreamReader):
    """For a body that is not compressed, which needs none of the reader's flow control: `Body` has its own."""

    __slots__ = ()

    def feed_data(self, data: bytes, size: int = 0) -> bool:
        if data:
            self._buffer.append(data)
        return False

    # Called for every token, so they do nothing without the cost of a Python call.
    begin_http_chunk_receiving = end_http_chunk_receiving = type(None)


class Body(asyncio.Protocol):
    __slots__ = (
        "_aiohttp", "_buffer", "_content", "_emit", "_gate", "_idle", "_idle_timeout", "_inflated",
        "_limits", "_lines", "_loop", "_lost", "_over", "_pacer", "_paused", "_socket", "_transport", "_values",
    )  # fmt: skip

    def __init__(
        self,
        response: aiohttp.ClientResponse,
        emit: Callable[[list[bytes]], None],
        gate: Gate,
        idle_timeout: float | None,
        limits: Limits,
    ) -> None:
        self._content, self._emit, self._gate = response.content, emit, gate
        self._buffer: Any = [] if self._content.at_eof() else self._content._buffer  # an empty body has none
        self._idle_timeout, self._limits = idle_timeout, limits
        self._loop = asyncio.get_running_loop()
        self._pacer = pacer_of(self._loop)
        self._over: asyncio.Future[Exception | None] = self._loop.create_future()
        self._transport = _transport_of(response)
        self._aiohttp: Any = self._transport.get_protocol() if self._transport else None
        self._socket = self._transport and self._transport.get_extra_info("socket")
        self._idle = IdleTimer(idle_timeout, self._give_up)
        self._lost: list[Exception | None] = []  # the connection's end, until aiohttp has been told
        self._paused = False
        self._inflated = self._lines = self._values = 0

    async def pump(self) -> None:
        """Return at the end of the body. Raise `Dropped` if it breaks off or falls silent."""
        self._pacer.streams += 1
        try:
            _limit_reads(self._transport, _READ_SIZE if self._gate.may_delay else _WATCHED_READ_SIZE)
            if self._transport and self._aiohttp is not None:
                self._transport.set_protocol(self)
            elif self._transport:  # TLS has lost the connection, and is about to tell aiohttp
                self._transport = None
                await asyncio.sleep(0)
            if not self._gate.is_open:
                self._pause()
                await self._gate.wait()
                self._resume()
            self._drain()
            if error := await self._over:
                raise error
        finally:
            self._pacer.streams -= 1
            self._finish(None)

    def eof_received(self) -> None:
        self._aiohttp.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        # Not passed on yet: aiohttp would drop its parser, with the bytes that it has still to parse or inflate.
        self._transport = None
        self._lost.append(exc)
        if self._over.done():
            self._finish(None)
        elif not self._paused:
            self._drain()

    def pause_writing(self) -> None:
        self._aiohttp.pause_writing()

    def resume_writing(self) -> None:
        self._aiohttp.resume_writing()

    def data_received(self, data: bytes) -> None:
        try:
            self._aiohttp._parser.feed_data(data)  # past the headers, the protocol has nothing to add to its parser
        except Exception:
            if self._transport:
                self._transport.close()
        if self._transport and self._transport.is_closing():  # aiohttp is done with it, or could not parse it
            self._transport.abort()  # a TLS goodbye can take 30 s
            self._transport = None
        self._idle.since = self._loop.time()
        self._drain()
        delay = self._gate.may_delay
        if delay and self._transport and self._pacer.rests(self._socket, len(data), delay, self._listen):
            self._idle.since = None

    def _listen(self) -> None:
        self._idle.since = None if self._paused else self._loop.time()

    def _drain(self) -> None:
        content, turn_ends_at = self._content, self._inflated + _MOST_IN_ONE_TURN
        try:
            while self._buffer and not self._over.done():
                data = b"".join(self._buffer)  # the public readers refuse once the connection has broken
                self._buffer.clear()
                self._emit([data if type(content) is _PassingReader else self._through_reader(data)])
                if (self._gate.is_open and self._inflated <= turn_ends_at) or content.is_eof() or self._over.done():
                    continue
                self._pause()
                self._loop.call_soon(self._resume) if self._gate.is_open else self._gate.when_open(self._resume)
                return
        except Exception as error:
            self._finish(error)
        if content._exception:
            self._finish(Dropped("the connection broke"))
        elif content._eof:
            self._finish(None)
        elif self._transport:
            return
        elif self._lost == [None]:  # in good order, which ends a body that has no other delimiter
            self._aiohttp.connection_lost(self._lost.pop())
            self._drain()
        else:
            self._finish(Dropped("the connection broke"))

    def _through_reader(self, data: bytes) -> bytes:
        """Has aiohttp hand out `data` itself, so that it inflates what it has held back."""
        pieces, content = self._buffer, self._content
        pieces.append(data)  # as one piece, since aiohttp restarts its parser for each that it hands out
        data = content._read_nowait(-1)
        if content.total_compressed_bytes is not None:
            self._check_inflation(data)
        elif not pieces:
            content.__class__ = _PassingReader
            self._buffer = content._buffer = []  # type: ignore[assignment]
        return data

    def _check_inflation(self, data: bytes) -> None:
        # The allowance is for one large frame that packs well, not for millions of small frames or values.
        self._inflated += len(data)
        self._lines += data.count(b"\n") + data.count(b"\r")
        self._values += count_values(data)
        allowance = self._limits.frame_size if self._lines < _MANY_LINES and self._values < _MANY_VALUES else 0
        if self._inflated - allowance > self._content.total_raw_bytes * self._limits.decompression:
            raise LimitExceeded(f"the body inflates more than {self._limits.decompression}-fold (decompression)")

    def _pause(self) -> None:
        self._paused, self._idle.since = True, None
        if self._transport and not self._transport.is_closing():
            self._transport.pause_reading()

    def _resume(self) -> None:
        if not self._gate.is_open:
            self._gate.when_open(self._resume)
        elif not self._over.done():
            self._paused, self._idle.since = False, self._loop.time()
            if self._transport and not self._transport.is_closing():
                self._transport.resume_reading()
            # Compressed bytes can leave more than one read behind, or an error.
            if not self._transport or self._buffer or self._content.exception():
                self._loop.call_soon(self._drain)

    def _give_up(self, silence: float) -> None:
        error = Dropped(f"the connection was silent for {self._idle_timeout:g} s (idle_timeout)")
        error.silence = silence
        self._finish(error)

    def _finish(self, error: Exception | None) -> None:
        self._idle.stop()
        self._pacer.wake(self._socket)
        if self._lost:
            self._aiohttp.connection_lost(self._lost.pop())
        elif self._transport and not self._transport.is_closing():
            self._transport.set_protocol(self._aiohttp)  # the connection may go back to a pool
        self._transport = None
        if not self._over.done():
            self._over.set_result(error)


def _limit_reads(transport: Any, size: int) -> None:
    if hasattr(transport, "max_size"):  # left to itself, asyncio allocates 256 KiB for every read
        transport.max_size = size
    elif hasattr(transport, "set_read_buffer_limits") and not transport.is_closing():
        # While paused, TLS reads on, and a reset discards what it has gathered. So it must stop after one read.
        transport.set_read_buffer_limits(high=1)


def _transport_of(response: aiohttp.ClientResponse) -> asyncio.Transport | None:
    """None once the body has arrived, since the connection is then the pool's."""
    return response.connection.transport if response.connection and not response.content.is_eof() else None
