"""Subscribes to its source again until the answer has ended."""

from datetime import datetime
from typing import Generic, TypeVar

from reactivex import Observable, abc
from reactivex.disposable import Disposable, SerialDisposable, SingleAssignmentDisposable

from ssepipe.operators import dialects
from ssepipe.operators.core.context import Flow
from ssepipe.operators.core.notices import (
    Done,
    Ended,
    FramingEnded,
    Notice,
    Reconnecting,
    Requesting,
    Responded,
    Speaking,
)
from ssepipe.operators.core.stage import Batched, Operator, Receiver, connect
from ssepipe.operators.dedupe_by_cursor import dedupe_from
from ssepipe.operators.dialects import Dialect
from ssepipe.operators.state.progress import Position
from ssepipe.operators.state.reconnect_policy import Plan
from ssepipe.operators.values.limits import LIMITS, Limits
from ssepipe.operators.values.retry import RETRY, Retry

T = TypeVar("T")
_CLOSING_WAIT = 1.0  # seconds for a response to end by itself, once it has said that it is ending


class _Reconnector(Generic[T]):
    def __init__(
        self, source: Observable[T], receiver: Receiver[T], flow: Flow, position: Position, plan: Plan
    ) -> None:
        self._source, self._receiver, self._flow = source, receiver, flow
        self._position, self._plan = position, plan
        self._connected_at: datetime | None = None
        self._responded = False
        self._hang_up: abc.DisposableBase | None = None
        self._subscription = SerialDisposable()

    def start(self) -> abc.DisposableBase:
        if self._plan.has_nothing_to_fetch():
            self._receiver.on_completed()
        else:
            self._connect()
        return Disposable(self._dispose)

    def _dispose(self) -> None:
        self._stay()
        self._subscription.dispose()

    def _connect(self, *_: object) -> None:
        self._connected_at, self._responded = self._flow.now, False
        upstream = self._flow.but(
            notify=self._hear, steer=self._plan.request, last_event_id=self._position.last_event_id
        )
        # Registered first, since a source can end before `connect` returns.
        self._subscription.disposable = current = SingleAssignmentDisposable()
        current.disposable = connect(self._source, self, upstream)

    def _hear(self, notice: Notice) -> None:
        if isinstance(notice, Responded) and notice.accepted:
            self._connected_at = self._flow.now
            self._accept(notice)
            return
        if isinstance(notice, Requesting):  # waiting for a response is not being connected
            self._connected_at = None
        elif isinstance(notice, FramingEnded) and notice.retry is not None:
            self._plan.retry_hint = notice.retry
        elif isinstance(notice, Ended):  # of one connection only
            return
        self._flow.notify(notice)
        if isinstance(notice, Done):
            self._hang_up_soon()

    def _accept(self, notice: Responded) -> None:
        # A dedupe upstream starts from nothing with each subscription, so its work must be done again.
        deduped = notice.deduped and self._responded
        self._position.keeps_repeated_frames &= not notice.deduped
        self._responded, afresh = True, self._plan.afresh
        self._plan.accept()
        self._flow.notify(Responded(notice.headers, afresh=afresh or notice.afresh, deduped=deduped))

    def on_next(self, items: list[T]) -> None:
        if not self._responded:  # a source of the user's own, which tells nothing of its connections
            self._accept(Responded({}))
        if self._hang_up:
            self._stay()
        self._receiver.on_next(items)
        if self._position.ending.closing:
            self._hang_up_soon()

    def _hang_up_soon(self) -> None:
        self._stay()
        if not self._subscription.is_disposed:
            self._hang_up = self._flow.schedule_relative(_CLOSING_WAIT, self._hang_up_now)

    def _hang_up_now(self, *_: object) -> None:
        if self._flow.gate.is_open:
            self._subscription.disposable = Disposable()
            self.on_completed()
        else:  # the rest may be waiting unread
            self._hang_up_soon()

    def _stay(self) -> None:
        if self._hang_up:
            self._hang_up.dispose()
            self._hang_up = None

    def on_completed(self) -> None:
        self.on_error(None)

    def on_error(self, error: Exception | None) -> None:
        self._stay()
        if self._subscription.is_disposed:
            return
        lived = (self._flow.now - self._connected_at).total_seconds() if self._connected_at else 0
        try:
            again = self._plan.after(error, lived)
        except Exception as final:
            self._receiver.on_error(final)
            return
        if again is None:
            self._receiver.on_completed()
            return
        cause, delay = again
        self._flow.notify(Reconnecting(cause, delay))
        # Always through the scheduler, which keeps the stack flat.
        self._subscription.disposable = waiting = SingleAssignmentDisposable()
        flow = self._flow
        waiting.disposable = flow.schedule_relative(delay, self._connect) if delay else flow.schedule(self._connect)


def reconnect_on_eof(
    dialect: Dialect | str | None = None,
    *,
    retry: Retry = RETRY,
    limits: Limits = LIMITS,
    sent_before: bool = False,
) -> Operator[T, T]:
    """Resume whenever a connection ends before the answer does. Follow it with `dedupe_by_cursor`.

    After `decode` it resumes as the dialect says. After `frame` alone it acts like a browser: it sends
    `Last-Event-ID`, waits as `retry:` says, and completes on a 204. With `sent_before`, the source's
    request is not sent at all: the first request already resumes it.
    """
    chosen = dialects.named(dialect)

    def operator(source: Observable[T]) -> Observable[T]:
        def attach(receiver: Receiver[T], flow: Flow) -> abc.DisposableBase:
            position = flow.position
            if position is None:  # nothing downstream moves a position, and resuming needs one
                own = Position(limits=limits)
                own.keeps_repeated_frames = True  # as a browser does
                dedupe: Operator[T, T] = dedupe_from(lambda: own)
                return connect(dedupe(Batched(attach)), receiver, flow)
            if chosen:
                flow.notify(Speaking(chosen))
            plan = Plan(position, retry, limits, sent_before=sent_before)
            return _Reconnector(source, receiver, flow, position, plan).start()

        return Batched(attach)

    return operator
