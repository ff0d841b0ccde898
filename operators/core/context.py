"""What a subscription shares with its source.

Rx hands one thing upstream through every operator, stock ones included: the scheduler. So ours carries
the gate, the way back down for notices, and what `reconnect_on_eof` has to tell the source.
"""

import asyncio
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any

from reactivex import abc, typing
from reactivex.scheduler import CurrentThreadScheduler, TimeoutScheduler
from reactivex.scheduler.eventloop import AsyncIOScheduler
from reactivex.scheduler.periodicscheduler import PeriodicScheduler

from ssepipe.operators.core.gate import Gate
from ssepipe.operators.core.notices import Notice
from ssepipe.operators.values.request import Request

if TYPE_CHECKING:
    from ssepipe.operators.state.progress import Position


class Flow(PeriodicScheduler):
    """Schedules on the subscriber's own scheduler or, without one, as Rx would by default."""

    def __init__(self, scheduler: abc.SchedulerBase | None = None, gate: Gate | None = None) -> None:
        self._scheduler = scheduler
        self.gate = gate or Gate()
        self.notify: Callable[[Notice], None] = _unheard
        # Turns the request that opens a stream into the one to send now.
        self.steer: Callable[[Request], Request] = _unchanged
        self.position: Position | None = None
        self.last_event_id = ""
        # The sources' tasks, for a consumer that wants to see their sockets closed.
        self.tasks: set[asyncio.Task[None]] = set()

    @staticmethod
    def of(scheduler: abc.SchedulerBase | None) -> "Flow":
        return scheduler if isinstance(scheduler, Flow) else Flow(scheduler)

    def but(self, **changes: Any) -> "Flow":
        """A copy to hand further upstream."""
        flow = object.__new__(Flow)
        flow.__dict__ = self.__dict__ | changes
        return flow

    @property
    def now(self) -> datetime:
        return self._scheduler.now if self._scheduler else super().now

    def schedule(self, action: typing.ScheduledAction[Any], state: Any = None) -> abc.DisposableBase:
        return (self._scheduler or CurrentThreadScheduler.singleton()).schedule(action, state)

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
            return self._scheduler or AsyncIOScheduler(asyncio.get_running_loop())
        except RuntimeError:
            return TimeoutScheduler.singleton()


def _unheard(_: Notice) -> None:
    pass


def _unchanged(request: Request) -> Request:
    return request
