"""Slows all of a batch's requests when one gets a 429."""

import asyncio
import contextlib

import attrs

from ssepipe.http.transport import Transport
from ssepipe.operators.errors import Refused, StreamError
from ssepipe.operators.flow import Flow
from ssepipe.operators.notices import Notice, Reconnecting, Responded
from ssepipe.operators.request import Request
from ssepipe.operators.retry import Retry
from ssepipe.pipe import Pipe
from ssepipe.source import Emit, produced_by

_EASING = 0.85  # of the gap, with each request that is accepted
_PATIENCE = 4  # pauses in a row for each of `Retry.attempts`: enough to sit out a limit that is set by the minute


class Throttle:
    """A 429 pauses everyone and widens the gap between requests; accepted requests narrow it again."""

    def __init__(self, retry: Retry) -> None:
        self.streaming = 0  # responses under way, whose end may be what the service waits for
        self._retry = retry
        self._now = asyncio.get_running_loop().time
        self._queue = asyncio.Lock()
        self._closed = asyncio.Event()
        self._gap = 0.0
        self._pauses = 0  # since a request was last accepted
        self._last_sent = self._paused_at = self._paused_until = float("-inf")

    @property
    def pause(self) -> float:
        """Seconds until requests may go again."""
        return max(self._paused_until - self._now(), 0)

    @property
    def patient(self) -> bool:
        """Whether a 429 is still worth waiting out, at no cost to the retry budget of the stream that got it."""
        return self._pauses <= _PATIENCE * self._retry.attempts

    async def turn(self) -> float:
        """Wait until a request may go, and return the time."""
        async with self._queue:
            while not self._closed.is_set():
                wait = max(self.pause, self._last_sent + self._gap - self._now())
                if wait <= 0:
                    self._last_sent = self._now()
                    return self._last_sent
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._closed.wait(), wait)
        raise StreamError("the batch stopped before this request was sent")

    def accepted(self) -> None:
        self._pauses = 0
        self._gap *= _EASING

    def refused(self, sent_at: float, retry_after: float | None) -> None:
        retry, wait = self._retry, retry_after or 0
        if sent_at >= self._paused_at:  # requests that were already on their way tell nothing new
            self._widen_gap()
            if self.patient:
                wait = max(wait, retry.delay(self._pauses))
            if not (self.streaming and self._pauses >= retry.attempts > 0):  # patience lasts while a stream does
                self._pauses += 1
            self._paused_at = self._now()
        self._paused_until = max(self._paused_until, self._now() + wait)

    def _widen_gap(self) -> None:
        """A lone 429 may be chance, and a long series is a limit's window. Only the second in a row counts fully."""
        if self._pauses < 2:
            unit = min(self._retry.first_delay, self._retry.max_delay)
            widest = 4 * unit if self._pauses else unit / 2
            self._gap = max(self._gap, min(2 * self._gap, widest), unit / 8)

    def close(self) -> None:
        """Let no more requests go."""
        self._closed.set()


@attrs.frozen(kw_only=True, slots=False)
class ThrottledTransport(Transport):
    throttle: Throttle

    def stream(self, request: Request) -> Pipe[bytes]:
        return produced_by(_Exchanges(self, request).run)


@attrs.define
class _Exchanges:
    """The requests of one stream."""

    transport: ThrottledTransport
    request: Request
    taken: bool = False  # from then on it jumps the queue, as a cut answer can be fetched again only for a while

    async def run(self, emit: Emit[bytes], flow: Flow) -> None:
        throttle = self.transport.throttle
        while True:
            sent_at = asyncio.get_running_loop().time() if self.taken else await throttle.turn()
            try:
                return await self._exchange(emit, flow)
            except Refused as refusal:
                if refusal.http_status != 429 or (refusal.retry_after or 0) > self.transport.limits.retry_after:
                    raise
                throttle.refused(sent_at, refusal.retry_after)
                if self.taken or not throttle.patient:
                    raise
                flow.notify(Reconnecting(refusal, throttle.pause))

    async def _exchange(self, emit: Emit[bytes], flow: Flow) -> None:
        throttle, streaming = self.transport.throttle, False

        def hear(notice: Notice) -> None:
            nonlocal streaming
            if isinstance(notice, Responded) and notice.accepted:
                self.taken = streaming = True
                throttle.streaming += 1
                throttle.accepted()
            flow.notify(notice)

        try:
            await self.transport._exchange(self.request, emit, flow.but(notify=hear))
        finally:
            throttle.streaming -= streaming
