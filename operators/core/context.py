"""What a subscription hands upstream to its source.

Rx passes one thing upstream through every operator, stock ones included: the scheduler. So ours carries the rest.
"""

import asyncio
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any

import attrs
from reactivex import abc, typing
from reactivex.scheduler import CurrentThreadScheduler, TimeoutScheduler
from reactivex.scheduler.eventloop import AsyncIOScheduler
from reactivex.scheduler.periodicscheduler import PeriodicScheduler

from ssepipe.operators.core.gate import Gate
from ssepipe.operators.core.notices import Notice
from ssepipe.operators.values.errors import Refused
from ssepipe.operators.values.limits import Limits
from ssepipe.operators.values.request import Request

if TYPE_CHECKING:
    from ssepipe.operators.state.progress import Progress


@attrs.define
class Connection:
    """One attempt of `reconnect_on_eof`. The source reads it, and `frame` notes on it what is not an event."""

    # Turns the request that opens the stream into the one to send now.
    next_request: Callable[[Request], Request] = lambda opening: opening
    last_event_id: str = ""
    is_transient: Callable[[Refused], bool] = lambda refusal: True  # for a source that waits out refusals itself
    ended_with_id: str | None = None  # the latest `id:` line, if there was one
    retry: float | None = None  # seconds, from a `retry:` line
    had_keepalive: bool = False
    began_at: float | None = None  # seconds, on the scheduler's clock; None while it waits for a response
    ended_at: float = 0.0
    is_shared: bool = False  # the source is a running `Stream`, which subscribing again would not reconnect


@attrs.frozen(eq=False)
class Context(PeriodicScheduler):
    """Schedules on the subscriber's own scheduler or, without one, as Rx would by default."""

    scheduler: abc.SchedulerBase | None = None
    gate: Gate = attrs.Factory(Gate)
    notify: Callable[[Notice], None] = lambda notice: None  # the way downstream for notices
    progress: "Progress | None" = None  # from `dedupe_by_cursor`, for `reconnect_on_eof` and `decode`
    connection: Connection | None = None  # from `reconnect_on_eof`, for `frame` and the source
    preprocess: Callable[[Limits], Callable[[Any], Any]] | None = None  # the dialect's, from `decode`, for `frame`
    tasks: set[asyncio.Task[None]] = attrs.Factory(set)  # the sources', so that a consumer can wait for them to close

    @staticmethod
    def of(scheduler: abc.SchedulerBase | None) -> "Context":
        return scheduler if isinstance(scheduler, Context) else Context(scheduler)

    @property
    def now(self) -> datetime:
        return self.scheduler.now if self.scheduler else super().now

    def schedule(self, action: typing.ScheduledAction[Any], state: Any = None) -> abc.DisposableBase:
        return (self.scheduler or CurrentThreadScheduler.singleton()).schedule(action, state)

    def schedule_relative(
        self, duetime: typing.RelativeTime, action: typing.ScheduledAction[Any], state: Any = None
    ) -> abc.DisposableBase:
        return self._timers().schedule_relative(duetime, action, state)

    def schedule_absolute(
        self, duetime: typing.AbsoluteTime, action: typing.ScheduledAction[Any], state: Any = None
    ) -> abc.DisposableBase:
        return self._timers().schedule_absolute(duetime, action, state)

    def _timers(self) -> abc.SchedulerBase:
        try:
            return self.scheduler or AsyncIOScheduler(asyncio.get_running_loop())
        except RuntimeError:
            return TimeoutScheduler.singleton()
