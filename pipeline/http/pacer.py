"""Reads busy sockets less often when nobody is watching them.

With many live streams, most of the CPU goes on waking up for each token. A socket that rests for a moment
delivers the same tokens in one read.
"""

import asyncio
from collections.abc import Callable
from weakref import WeakKeyDictionary

REST = 0.25  # seconds
_READ_SIZE = 2**16
_WATCHED_READ_SIZE = 2**14  # few enough chunks at a time that they die before the garbage collector looks
_SMALL_READ = 2**13  # a socket that brings more than this is not trickling, and must not be slowed
_BUSY_STREAMS = 16
_BUSY_READS = 50  # small reads in one period of rest


class Pacer:
    """One for each event loop."""

    def __init__(self) -> None:
        # Shared by the loop's sockets: left to itself, asyncio allocates 256 KiB for every read.
        self.buffer = memoryview(bytearray(_READ_SIZE))
        self.small_buffer = self.buffer[:_WATCHED_READ_SIZE]
        self.streams = 0
        self._reads = self._reads_before = 0
        self._resting: dict[Callable[[], None], None] = {}

    def rests(self, size: int, wake: Callable[[], None]) -> bool:
        """Whether a socket that has just brought `size` bytes should pause until `wake` is called."""
        if size > _SMALL_READ or self.streams < _BUSY_STREAMS:
            return False
        if not self._reads and not self._reads_before:
            asyncio.get_running_loop().call_later(REST, self._tick)
        self._reads += 1
        if self._reads < _BUSY_READS and self._reads_before < _BUSY_READS:
            return False
        self._resting[wake] = None
        return True

    def leave(self, wake: Callable[[], None]) -> None:
        self.streams -= 1
        self._resting.pop(wake, None)  # it refers to the loop, which could then never be collected

    def _tick(self) -> None:
        self._reads_before, self._reads = self._reads, 0
        if self._reads_before:
            asyncio.get_running_loop().call_later(REST, self._tick)
        resting, self._resting = self._resting, {}
        for wake in resting:
            wake()


_pacers: WeakKeyDictionary[asyncio.AbstractEventLoop, Pacer] = WeakKeyDictionary()


def pacer_of(loop: asyncio.AbstractEventLoop) -> Pacer:
    if loop not in _pacers:
        _pacers[loop] = Pacer()
    return _pacers[loop]
