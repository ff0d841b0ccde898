"""Subscribes to its source again until the answer has ended."""

from datetime import datetime
from typing import Generic, TypeVar

import attrs
from reactivex import Observable
from reactivex.disposable import SerialDisposable, SingleAssignmentDisposable

from ssepipe.operators import dialects
from ssepipe.operators.dialects import Dialect
from ssepipe.operators.flow import Flow
from ssepipe.operators.limits import LIMITS, Limits
from ssepipe.operators.notices import FramingEnded, Notice, Reconnecting, Requesting, Responded, Speaking
from ssepipe.operators.position import Position
from ssepipe.operators.recovery import Plan
from ssepipe.operators.retry import RETRY, Retry
from ssepipe.operators.stage import Batched, Operator, Receiver, connect

T = TypeVar("T")


class _Reconnector(Generic[T]):
    def __init__(
        self, source: Observable[T], receiver: Receiver[T], flow: Flow, position: Position, plan: Plan
    ) -> None:
        self._source, self._receiver, self._flow = source, receiver, flow
        self._position, self._plan = position, plan
        # With no dedupe downstream to move the position, it is moved here.
        self._tracks = position is not flow.position
        self._connected_at: datetime | None = None
        self._responded = False
        self.subscription = SerialDisposable()

    def start(self) -> None:
        if self._plan.has_nothing_to_fetch():
            self._receiver.on_completed()
        else:
            self._connect()

    def _connect(self, *_: object) -> None:
        self._connected_at, self._responded = self._flow.now, False
        upstream = self._flow.but(
            notify=self._hear, steer=self._plan.request, last_event_id=self._position.last_event_id
        )
        # Registered first, since a source can end before `connect` returns.
        self.subscription.disposable = current = SingleAssignmentDisposable()
        current.disposable = connect(self._source, self, upstream)

    def _hear(self, notice: Notice) -> None:
        if isinstance(notice, Responded) and notice.accepted:
            if self._plan.afresh:
                notice = attrs.evolve(notice, afresh=True)
            self._connected_at, self._responded = self._flow.now, True
        elif isinstance(notice, Requesting):  # waiting for a response is not being connected
            self._connected_at = None
        elif isinstance(notice, FramingEnded) and notice.retry is not None:
            self._plan.retry_hint = notice.retry
        self._pass_on(notice)

    def _pass_on(self, notice: Notice) -> None:
        if isinstance(notice, Responded) and notice.accepted:
            self._plan.accept()
        if self._tracks:
            self._position.hear(notice, [])
        self._flow.notify(notice)
        self._stop_if_over()

    def on_next(self, items: list[T]) -> None:
        if not self._responded:  # a source of the user's own, which tells nothing of its connections
            self._responded = True
            self._pass_on(Responded({}))
        self._receiver.on_next(items)
        if self._tracks:
            self._position.admit(items, [])
            self._stop_if_over()

    def _stop_if_over(self) -> None:
        if self._tracks and self._position.ending.over and not self.subscription.is_disposed:
            self.subscription.dispose()
            self._receiver.on_completed()

    def on_completed(self) -> None:
        self.on_error(None)

    def on_error(self, error: Exception | None) -> None:
        if self.subscription.is_disposed:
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
        self.subscription.disposable = waiting = SingleAssignmentDisposable()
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
        def attach(receiver: Receiver[T], flow: Flow) -> SerialDisposable:
            position = flow.position or Position(limits=limits)
            if chosen:
                flow.notify(Speaking(chosen))
                position.hear(Speaking(chosen), [])
            plan = Plan(position, retry, limits, sent_before=sent_before)
            reconnector = _Reconnector(source, receiver, flow, position, plan)
            reconnector.start()
            return reconnector.subscription

        return Batched(attach)

    return operator
