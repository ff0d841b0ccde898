"""Leaves a run that waits for a person, so that what it has done so far can be stored."""

from typing import Any

from reactivex import abc
from reactivex.disposable import SerialDisposable

from ssepipe.operators.chunks import Chunk
from ssepipe.operators.core.notices import Notice, Reconnecting, Responded
from ssepipe.operators.core.stage import Operator, Stage, lift
from ssepipe.operators.dialects.novo.live import Tracker
from ssepipe.operators.values.errors import Incomplete

# A replay also passes through pauses that were resolved long ago. Only silence shows that it has caught up.
_LEG = 0.5  # seconds
_LEGS = 4  # a blocked event loop, however long, uses up only one


class _LeaveWhenWaiting(Stage[Chunk, Chunk]):
    def __init__(self, is_worker: bool) -> None:
        self._is_worker = is_worker
        self._run = Tracker()
        self._timer = SerialDisposable()
        self._connected = False
        self._quiet_legs = 0

    def feed(self, chunks: list[Chunk], out: list[Chunk]) -> None:
        for chunk in chunks:
            self._run.see(chunk)
        out += chunks
        self._quiet_legs = 0

    def hear(self, notice: Notice, out: list[Chunk]) -> None:
        if isinstance(notice, Responded | Reconnecting):
            self._connected, self._quiet_legs = isinstance(notice, Responded) and notice.accepted, 0
            self._timer.disposable = self._context.schedule_relative(_LEG, self._on_timer)

    def dispose(self) -> None:
        self._timer.dispose()
        super().dispose()

    def _on_timer(self, _: abc.SchedulerBase, __: Any) -> None:
        self._quiet_legs = self._quiet_legs + 1 if self._connected and self._context.gate.is_open else 0
        if self._quiet_legs > _LEGS and (self._is_worker or self._run.state.open_pauses):
            cause = "the worker has not finished" if self._is_worker else "the run waits for an approval or an answer"
            self.on_error(Incomplete(cause, code="waiting"))
        else:
            self._timer.disposable = self._context.schedule_relative(_LEG, self._on_timer)


def leave_when_waiting(*, is_worker: bool) -> Operator[Chunk, Chunk]:
    """Fail once a run is silent at an open pause. A worker's pauses show on its run, so for it any silence counts."""
    return lift(lambda: _LeaveWhenWaiting(is_worker))
