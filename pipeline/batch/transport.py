"""Sends a batch's requests, so that what one row learns of the service serves them all."""

import asyncio
import contextlib
from collections.abc import Iterator

import attrs

from ssepipe.batch.throttle import Throttle
from ssepipe.bridge.source import Emit, produced_by
from ssepipe.http.transport import Transport
from ssepipe.operators.core.context import Context
from ssepipe.operators.core.notices import Notice, Reconnecting, Responded
from ssepipe.operators.core.stage import connect
from ssepipe.operators.values.errors import Refused, Unreachable
from ssepipe.operators.values.request import Request
from ssepipe.stream.pipe import Pipe


@attrs.define
class Outage:
    """Once one row has spent its retries on a service that cannot be reached, the others need not spend theirs."""

    attempts: int
    cause: str | None = None  # of the latest failure to connect, until the service responds
    certain: bool = False
    skip_until: float = float("-inf")

    def clear(self) -> None:
        self.cause, self.certain = None, False


@attrs.frozen(kw_only=True, slots=False)
class BatchTransport(Transport):
    throttle: Throttle
    outage: Outage

    def stream(self, request: Request) -> Pipe[bytes]:
        requests = _Requests(request, super().stream(request), self.throttle, self.outage, self.limits.retry_after)
        return Pipe(produced_by(requests.send).connect)


@attrs.define
class _Requests:
    """Those of one stream."""

    opening: Request
    source: Pipe[bytes]
    throttle: Throttle
    outage: Outage
    longest_wait: float
    taken: bool = False  # from then on it jumps the queue, as a cut answer can be fetched again only for a while
    misses: int = 0

    async def send(self, emit: Emit[bytes], context: Context) -> None:
        throttle = self.throttle
        if self.taken and context.connection:  # a question that is asked again must heed a pause or a stop
            self.taken = context.connection.next_request(self.opening).repeatable
        while True:
            sent_at = _now() if self.taken else await throttle.turn()
            try:
                with self._tracking_outage(context):
                    return await self._exchange(emit, context)
            except Refused as refusal:
                if refusal.http_status != 429 or (refusal.retry_after or 0) > self.longest_wait:
                    raise
                if context.connection and not context.connection.is_transient(refusal):  # as for an exhausted quota
                    refusal.permanent = True
                    raise
                throttle.refused(sent_at, refusal.retry_after)
                if self.taken or not throttle.within_budget:
                    raise
                context.notify(Reconnecting(refusal, throttle.pause))

    @contextlib.contextmanager
    def _tracking_outage(self, context: Context) -> Iterator[None]:
        """In an outage a row gets one try. If that took N seconds to fail, the rows of the next N seconds get none."""
        outage, began = self.outage, _now()
        if outage.certain and outage.cause and began < outage.skip_until and not self.taken:
            error = Unreachable(outage.cause)
            error.permanent = True
            raise error
        try:
            yield
        except Unreachable as error:
            self.misses += 1
            outage.cause, outage.skip_until = error.cause, _now() + (_now() - began)
            if not self.taken:
                error.permanent |= outage.certain
                outage.certain |= self.misses > outage.attempts > 0
            raise

    async def _exchange(self, emit: Emit[bytes], context: Context) -> None:
        streaming = False

        def on_notice(notice: Notice) -> None:
            nonlocal streaming
            if isinstance(notice, Responded):
                self.outage.clear()
                if notice.accepted and not reading.ended.done():
                    self.taken = streaming = True
                    self.throttle.streaming += 1
                    self.throttle.accepted()
            context.notify(notice)

        reading = _Reading(emit, asyncio.get_running_loop().create_future())
        with connect(self.source, reading, attrs.evolve(context, notify=on_notice)):
            try:
                await reading.ended
            finally:
                self.throttle.streaming -= streaming


@attrs.frozen
class _Reading:
    on_next: Emit[bytes]
    ended: asyncio.Future[None]

    def on_error(self, error: Exception) -> None:
        if not self.ended.done():  # else it was cancelled
            self.ended.set_exception(error)

    def on_completed(self) -> None:
        if not self.ended.done():
            self.ended.set_result(None)


def _now() -> float:
    return asyncio.get_running_loop().time()
