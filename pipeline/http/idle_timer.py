"""The idle timeout."""

import asyncio
from collections.abc import Callable

_LATE = 0.05  # seconds; a timer later than this shows that the loop was blocked


class IdleTimer:
    """Calls `expire` with the length of a silence, once one has lasted `limit` seconds.

    It is one timer that looks back, since setting one for every read costs more than the read.
    """

    __slots__ = ("_expire", "_extended_for", "_loop", "_timer", "since")

    def __init__(self, limit: float | None, expire: Callable[[float], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self.since: float | None = self._loop.time()  # the last sign of life; None while nobody listens
        self._expire: Callable[[float], object] = expire
        self._extended_for: float | None = None
        self._timer: asyncio.Handle | None = None
        if limit is not None:
            self._check_in(limit, limit)

    def stop(self) -> None:
        self._expire = bool  # it holds its owner, which would then wait for the garbage collector
        if self._timer:
            self._timer.cancel()

    def _check_in(self, wait: float, limit: float) -> None:
        # It is told when it is due, since uvloop's shortest timers do not know.
        self._timer = self._loop.call_later(wait, self._check, limit, self._loop.time() + wait)

    def _check(self, limit: float, due: float) -> None:
        now = self._loop.time()
        length = 0 if self.since is None else now - self.since
        if length < limit:
            self._check_in(limit - length, limit)
        elif now - due > _LATE and self._extended_for != self.since:
            # The event loop was blocked, so data may be waiting. Only once, or a busy loop would never time out.
            self._extended_for = self.since
            self._check_in(limit, limit)
        else:
            self._expire(length)
