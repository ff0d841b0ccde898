"""Subscribes to its source again until the answer has ended."""

from typing import Generic, TypeVar

import attrs
from reactivex import Observable, abc
from reactivex.disposable import Disposable, SerialDisposable, SingleAssignmentDisposable

from ssepipe.operators.core.context import Connection, Context
from ssepipe.operators.core.notices import Done, Notice, Reconnecting, Requesting, Responded
from ssepipe.operators.core.stage import Receiver, Transparent, connect, operator
from ssepipe.operators.dedupe_by_cursor import Deduper
from ssepipe.operators.protocol import registry
from ssepipe.operators.protocol.dialect import PLAIN, Dialect
from ssepipe.operators.state.progress import Progress
from ssepipe.operators.state.reconnect_policy import ReconnectPolicy
from ssepipe.operators.state.request_state import RequestEvent
from ssepipe.operators.values.limits import LIMITS, Limits
from ssepipe.operators.values.retry import RETRY, Retry

T = TypeVar("T")
_CLOSING_WAIT = 1.0  # seconds for a response to end by itself, once it has said that it is ending


class _Reconnector(abc.DisposableBase, Generic[T]):
    __slots__ = (
        "_close_timer", "_connection", "_context", "_policy", "_progress", "_receiver", "_responded", "_source",
        "_subscription",
    )  # fmt: skip

    def __init__(
        self,
        source: Observable[T],
        receiver: Receiver[T],
        context: Context,
        progress: Progress,
        policy: ReconnectPolicy,
    ) -> None:
        self._source, self._receiver, self._context = source, receiver, context
        self._progress, self._policy = progress, policy
        self._close_timer: abc.DisposableBase | None = None
        self._subscription = SerialDisposable()

    def start(self) -> abc.DisposableBase:
        if self._policy.has_nothing_to_fetch():
            self._receiver.on_completed()
        else:
            self._connect()
        return self

    def dispose(self) -> None:
        self._cancel_close_timer()
        self._subscription.dispose()

    def _now(self) -> float:
        return self._context.now.timestamp()

    def _connect(self, *_: object) -> None:
        policy = self._policy
        self._connection = Connection(policy.next_request, self._progress.position().last_event_id, policy.is_transient)
        self._connection.began_at, self._responded = self._now(), False
        upstream = attrs.evolve(self._context, notify=self._hear, connection=self._connection)
        # Registered first, since a source can end before `connect` returns.
        self._subscription.disposable = current = SingleAssignmentDisposable()
        current.disposable = connect(self._source, self, upstream)

    def _hear(self, notice: Notice) -> None:
        if isinstance(notice, Responded) and notice.accepted:
            self._connection.began_at = self._now()
            self._accept(notice)
            return
        if isinstance(notice, Requesting):  # waiting for a response is not being connected
            self._connection.began_at = None
        self._context.notify(notice)
        if isinstance(notice, Done):
            self._close_soon()

    def _accept(self, notice: Responded) -> None:
        self._responded = True
        self._context.notify(attrs.evolve(notice, afresh=True) if self._policy.asking_again else notice)

    def on_next(self, items: list[T]) -> None:
        if not self._responded:  # a source of the user's own, which tells nothing of its connections
            self._accept(Responded({}))
        if self._close_timer:
            self._cancel_close_timer()
        self._receiver.on_next(items)
        if (evidence := self._progress.evidence).writing_id is None and evidence.ending.closing:
            self._close_soon()

    def _close_soon(self) -> None:
        self._cancel_close_timer()
        if not self._subscription.is_disposed:
            self._close_timer = self._context.schedule_relative(_CLOSING_WAIT, self._close)

    def _close(self, *_: object) -> None:
        if self._context.gate.is_open:
            self._subscription.disposable = Disposable()
            self.on_completed()
        else:  # the rest may be waiting unread
            self._close_soon()

    def _cancel_close_timer(self) -> None:
        if self._close_timer:
            self._close_timer.dispose()
            self._close_timer = None

    def on_completed(self) -> None:
        self.on_error(None)

    def on_error(self, error: Exception | None) -> None:
        self._cancel_close_timer()
        if self._subscription.is_disposed:
            return
        self._connection.ended_at = self._now()
        try:
            again = self._policy.after(error, self._connection)
        except Exception as final:
            self._receiver.on_error(final)
            return
        if again is None:
            self._receiver.on_completed()
            return
        cause, delay = again
        context = self._context
        context.notify(Reconnecting(cause, delay))
        # Always through the scheduler, which keeps the stack flat.
        self._subscription.disposable = waiting = SingleAssignmentDisposable()
        waiting.disposable = (
            context.schedule_relative(delay, self._connect) if delay else context.schedule(self._connect)
        )


def reconnect_on_eof(
    dialect: Dialect | str | None = None,
    *,
    retry: Retry = RETRY,
    limits: Limits = LIMITS,
    sent_before: bool = False,
) -> Transparent:
    """Resume whenever a connection ends before the answer does. Follow it with `dedupe_by_cursor`.

    After `decode` it resumes as the dialect says. After `frame` alone it acts like a browser: it sends
    `Last-Event-ID`, waits as `retry:` says, and completes on a 204.

    Args:
        dialect: Needed only without `decode`, which tells its own.
        retry: How long to keep trying.
        limits: Its `retry_after` applies.
        sent_before: The source's request is not sent at all: the first request already resumes it.
    """
    return operator(_attach, registry.named(dialect), retry, limits, sent_before)


def _attach(
    dialect: Dialect | None,
    retry: Retry,
    limits: Limits,
    sent_before: bool,
    source: Observable[T],
    receiver: Receiver[T],
    context: Context,
) -> abc.DisposableBase:
    if (progress := context.progress) is None:  # no dedupe follows, and resuming needs the position
        reconnected = operator(_attach, dialect, retry, limits, sent_before)(source)
        return Deduper(Progress(limits=limits), repeats_frames=True).attach(reconnected, receiver, context)
    if dialect and progress.dialect is PLAIN:
        progress.use(dialect)
    if sent_before:
        progress.note(RequestEvent.SEND)
        progress.note(RequestEvent.LOST)
    return _Reconnector(source, receiver, context, progress, ReconnectPolicy(progress, retry, limits)).start()
