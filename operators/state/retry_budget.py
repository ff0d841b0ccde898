"""How long to wait before the next connection, and when to give up."""

from ssepipe.operators.core.context import Connection
from ssepipe.operators.values.errors import Dropped, StreamError
from ssepipe.operators.values.retry import Retry

_BURST = 10  # connections that may follow each other at once


class RetryBudget:
    """`reached` is how many events the stream has so far. Getting further than ever before renews the budget."""

    def __init__(self, retry: Retry, *, reached: int) -> None:
        self.failures = 0  # attempts since the last progress
        self._retry = retry
        self._furthest = reached
        self._down_since: float | None = None
        self._paced_until = float("-inf")  # when the connections so far would have been started at the steady rate

    def spend(
        self, cause: StreamError, connection: Connection, reached: int, *, rides_out_outages: bool
    ) -> float | None:
        """Seconds to wait, or None to give up."""
        retry, now = self._retry, connection.ended_at
        progressed, self._furthest = reached > self._furthest, max(reached, self._furthest)
        lived = 0 if connection.began_at is None else now - connection.began_at
        healthy = lived - (cause.silence if isinstance(cause, Dropped) else 0) >= retry.healthy_after
        if progressed or healthy:
            self.failures = 0
        if progressed or healthy or connection.had_keepalive or self._down_since is None:
            self._down_since = now
        if retry.attempts is None and rides_out_outages:
            if now - self._down_since >= retry.outage:
                return None
        elif self.failures >= retry.most_attempts:
            return None
        self.failures += 1
        return self._paced(now, 0 if progressed else retry.delay(self.failures - 1))

    def _paced(self, now: float, delay: float) -> float:
        gap = min(self._retry.first_delay, self._retry.max_delay)
        delay = max(delay, self._paced_until - _BURST * gap - now)
        self._paced_until = max(self._paced_until, now + delay) + gap
        return delay
