"""Slows all of a batch's requests when one gets a 429."""

import asyncio
import contextlib

from ssepipe.operators.values.errors import StreamError
from ssepipe.operators.values.retry import Retry

# Strain rises by 1 with each 429, and each accepted request takes off a little less. So the gap between requests
# settles where most are accepted, and 429s that come by chance, however slowly one asks, open none.
_RELIEF = 0.6
_FREE_STRAIN = 4  # up to which there is no gap
_DOUBLING = 4  # strain that doubles the gap
_MOST_STRAIN = 28  # where the gap is four times `Retry.first_delay`
_PATIENCE = 4  # pauses in a row for each of `Retry.attempts`: enough to sit out a limit that is set by the minute


class Throttle:
    """A 429 pauses everyone and many open a gap between requests; accepted requests narrow it again."""

    def __init__(self, retry: Retry) -> None:
        self.streaming = 0  # responses under way, whose end may be what the service waits for
        self._retry = retry
        self._now = asyncio.get_running_loop().time
        self._queue = asyncio.Lock()
        self._closed = asyncio.Event()
        self._strain = 0.0
        self._pauses = 0  # since a request was last accepted
        self._last_sent = self._paused_at = self._paused_until = float("-inf")

    @property
    def pause(self) -> float:
        """Seconds until requests may go again."""
        return max(self._paused_until - self._now(), 0)

    @property
    def patient(self) -> bool:
        """Whether a 429 is still worth waiting out, at no cost to the retry budget of the stream that got it."""
        return self._pauses <= _PATIENCE * self._retry.most_attempts

    async def turn(self) -> float:
        """Wait until a request may go, and return the time."""
        async with self._queue:
            while not self._closed.is_set():
                wait = max(self.pause, self._last_sent + self.gap - self._now())
                if wait <= 0:
                    self._last_sent = self._now()
                    return self._last_sent
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._closed.wait(), wait)
        raise StreamError("the batch stopped before this request was sent")

    def accepted(self) -> None:
        self._pauses = 0
        self._strain = max(self._strain - _RELIEF, 0)

    def refused(self, sent_at: float, retry_after: float | None) -> None:
        retry, wait = self._retry, retry_after or 0
        if self._pauses < 2:  # a longer series is a limit's window, which no gap would shorten
            self._strain = min(self._strain + 1, _MOST_STRAIN)
        if sent_at >= self._paused_at:  # requests that were already on their way do not prolong the pause
            if self.patient:
                wait = max(wait, retry.delay(self._pauses))
            if not (self.streaming and self._pauses >= retry.most_attempts > 0):  # patience lasts while a stream does
                self._pauses += 1
            self._paused_at = self._now()
        self._paused_until = max(self._paused_until, self._now() + wait)

    @property
    def gap(self) -> float:
        """Seconds from one request to the next, at least."""
        widest = 4 * min(self._retry.first_delay, self._retry.max_delay)
        return widest / 2 ** ((_MOST_STRAIN - self._strain) / _DOUBLING) if self._strain > _FREE_STRAIN else 0

    def close(self) -> None:
        """Let no more requests go."""
        self._closed.set()
