"""Slows all of a batch's requests when one gets a 429."""

import asyncio
import contextlib

from ssepipe.operators.values.errors import StreamError
from ssepipe.operators.values.retry import Retry

# The load rises by 1 with each 429, and each accepted request takes off a little less. So the gap between requests
# settles where most are accepted, and 429s that come by chance, however slowly one asks, open none.
_DECAY = 0.6
_NO_GAP_UP_TO = 4
_DOUBLING = 4  # load that doubles the gap
_MOST_LOAD = 28  # where the gap is four times `Retry.first_delay`
_PAUSES_PER_ATTEMPT = 4  # in a row: enough to wait out a limit that is set by the minute


class Throttle:
    """A 429 pauses everyone and many open a gap between requests; accepted requests narrow it again."""

    def __init__(self, retry: Retry) -> None:
        self.streaming = 0  # responses under way, whose end may be what the service waits for
        self._retry = retry
        self._now = asyncio.get_running_loop().time
        self._queue = asyncio.Lock()
        self._closed = asyncio.Event()
        self._load = 0.0
        self._pauses = 0  # since a request was last accepted
        self._last_sent = self._paused_at = self._paused_until = float("-inf")

    @property
    def pause(self) -> float:
        """Seconds until requests may go again."""
        return max(self._paused_until - self._now(), 0)

    @property
    def within_budget(self) -> bool:
        """Whether a 429 is still worth waiting out, at no cost to the retry budget of the stream that got it."""
        return self._pauses <= _PAUSES_PER_ATTEMPT * self._retry.most_attempts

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
        self._load = max(self._load - _DECAY, 0)

    def refused(self, sent_at: float, retry_after: float | None) -> None:
        retry, wait = self._retry, retry_after or 0
        if self._pauses < 2:  # a longer series is a limit's window, which no gap would shorten
            self._load = min(self._load + 1, _MOST_LOAD)
        if sent_at >= self._paused_at:  # requests that were already on their way do not prolong the pause
            if self.within_budget:
                wait = max(wait, retry.delay(self._pauses))
            if not (
                self.streaming and self._pauses >= retry.most_attempts > 0
            ):  # no pause counts while a stream is open
                self._pauses += 1
            self._paused_at = self._now()
        self._paused_until = max(self._paused_until, self._now() + wait)

    @property
    def gap(self) -> float:
        """Seconds from one request to the next, at least."""
        widest = 4 * min(self._retry.first_delay, self._retry.max_delay)
        return widest / 2 ** ((_MOST_LOAD - self._load) / _DOUBLING) if self._load > _NO_GAP_UP_TO else 0

    def close(self) -> None:
        """Let no more requests go."""
        self._closed.set()
