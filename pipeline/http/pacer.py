"""Reads busy sockets less often when nobody is watching them.

With many live streams, most of the CPU goes on waking up for each token. A socket that rests for a moment delivers
the same tokens in one read. It rests by a raised low-water mark, so a burst of data or a close still wakes it at once.
"""

import asyncio
import contextlib
import socket
import sys
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

_TICK = 0.25  # seconds
_SMALL_READ = 2**13  # a socket that brings more than this is not trickling, and must not be slowed
_BUSY_STREAMS = 16 if sys.platform == "linux" else sys.maxsize  # elsewhere, lowering the mark may wake nobody
_BUSY_READS = 50  # small reads in one tick


class Pacer:
    """One for each event loop."""

    def __init__(self) -> None:
        self.streams = 0
        self._reads = self._reads_before = 0
        self._resting: dict[Any, tuple[int, Callable[[], None]]] = {}  # with the tick that ends the rest
        self._ticks, self._ticking = 0, False

    def rests(self, sock: Any, size: int, longest: float, on_wake: Callable[[], None]) -> bool:
        """Let a socket that has just brought `size` bytes rest for up to `longest` seconds, if that is worthwhile."""
        if sock in self._resting:
            return True
        if size > _SMALL_READ or longest < _TICK or self.streams < _BUSY_STREAMS:
            return False
        if not self._ticking:
            self._ticking = True
            asyncio.get_running_loop().call_later(_TICK, self._tick)
        self._reads += 1
        if self._reads < _BUSY_READS and self._reads_before < _BUSY_READS:
            return False
        self._resting[sock] = self._ticks + int(longest / _TICK), on_wake
        _set_low_water(sock, _SMALL_READ)
        return True

    def wake(self, sock: Any) -> None:
        if resting := self._resting.pop(sock, None):
            _set_low_water(sock, 1)
            resting[1]()

    def _tick(self) -> None:
        self._reads_before, self._reads = self._reads + len(self._resting), 0
        self._ticks += 1
        for sock in [sock for sock, (until, _) in self._resting.items() if until <= self._ticks]:
            self.wake(sock)
        self._ticking = bool(self._reads_before or self._resting)
        if self._ticking:
            asyncio.get_running_loop().call_later(_TICK, self._tick)


def _set_low_water(sock: Any, size: int) -> None:
    with contextlib.suppress(OSError):  # it has been closed
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, size)


_pacers: WeakKeyDictionary[asyncio.AbstractEventLoop, Pacer] = WeakKeyDictionary()


def pacer_of(loop: asyncio.AbstractEventLoop) -> Pacer:
    if loop not in _pacers:
        _pacers[loop] = Pacer()
    return _pacers[loop]
