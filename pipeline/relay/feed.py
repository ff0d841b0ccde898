"""One stream's events, written once for all its readers in this process."""

import asyncio
import re
import tempfile
import zlib
from collections.abc import AsyncGenerator

from ssepipe.operators.ui.events import DONE, UNAVAILABLE, event
from ssepipe.operators.ui.mirror import RESET

LAST_ID = "end"
_KEEPALIVE = b": keepalive\n\n"
_IN_MEMORY = 2**20  # bytes; the rest goes to a temporary file that has no name
_READ_SIZE = 2**16
_EVENT_ID = re.compile(r"([0-9]{1,15})-[0-9a-f]{1,8}")


class Feed:
    """A reader is only an offset into it, so one that is frozen holds up nobody.

    An event's id is its offset and a checksum of all events up to it. Every process writes the same ones.
    """

    def __init__(self, keepalive: float) -> None:
        self.readers = 0
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115 (closed by `close`)
        self._size = self._checksum = 0
        self._complete = self._ended = False
        self._waiting: set[asyncio.Future[None]] = set()
        self._keepalive = keepalive
        self._timer = asyncio.get_running_loop().call_later(keepalive, self._wake)

    def add(self, events: list[bytes]) -> None:
        """`DONE` is left to `end`, since its id depends on why the events stopped."""
        lines, size = [], self._size
        self._complete = events[-1] == DONE
        for data in events[:-1] if self._complete else events:
            self._checksum = zlib.crc32(data, self._checksum)
            lines.append(b"id: %d-%x\n%b" % (size, self._checksum, data))
            size += len(lines[-1])
        self._append(b"".join(lines))

    def end(self, *, for_good: bool) -> None:
        """Unless it is `for_good`, a reader that connects again may get more."""
        self._ended = True
        if not self._complete:
            self.add([event(UNAVAILABLE)])
        self._append(b"id: %b\n%b" % (LAST_ID.encode(), DONE) if for_good else DONE)

    def close(self) -> None:
        self._timer.cancel()
        self._file.close()

    def _append(self, data: bytes) -> None:
        try:
            self._file.seek(self._size)
            self._size += self._file.write(data)
        finally:
            self._wake()

    def _wake(self) -> None:
        """Readers that are woken with nothing to read send a keepalive."""
        self._timer.cancel()
        if not self._ended:
            self._timer = asyncio.get_running_loop().call_later(self._keepalive, self._wake)
        for waiter in self._waiting:
            if not waiter.done():
                waiter.set_result(None)

    async def _wait(self) -> None:
        self._waiting.add(waiter := asyncio.get_running_loop().create_future())
        try:
            await waiter
        finally:
            self._waiting.remove(waiter)

    def _read(self, at: int) -> bytes:
        """Whole events, unless one alone is too long."""
        self._file.seek(at)
        data = self._file.read(_READ_SIZE)
        return data[: end + 2] if (end := data.rfind(b"\n\n")) >= 0 else data

    async def read(self, last_event_id: str | None) -> AsyncGenerator[bytes, None]:
        """The events after the one with that id. If there is none such, a reset and then all of them."""
        found = _EVENT_ID.fullmatch(last_event_id or "")
        at, resuming = int(found[1]) if found else 0, bool(last_event_id)
        while True:
            if at >= self._size and not self._ended:
                size = self._size
                await self._wait()
                if self._size == size:
                    yield _KEEPALIVE
            elif resuming:
                resuming = False
                if found and self._read(at).startswith(b"id: %b\n" % found[0].encode()):
                    self._file.seek(at)
                    at += sum(len(self._file.readline()) for _ in ("id", "data", "blank"))
                else:
                    at = 0
                    yield event(RESET)
            elif at < self._size:
                at += len(data := self._read(at))
                yield data
                if at < self._size:
                    await asyncio.sleep(0)  # a server's `send` may never wait
            else:
                return
