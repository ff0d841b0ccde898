"""Tells a run that is stuck from one that is working or waiting. Keepalives cannot: they come either way."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

import attrs
from reactivex import Observable, abc
from reactivex.disposable import CompositeDisposable, SerialDisposable

from ssepipe.operators.chunks import Chunk, Origin
from ssepipe.operators.core.context import Context
from ssepipe.operators.core.stage import Operator, Receiver, Stage, lift
from ssepipe.operators.dialects.novo.live import Tracker
from ssepipe.operators.values.errors import UsageError

# The silence is timed in several legs. A consumer that blocks the event loop, however long, then uses up only one.
_LEGS = 4


@attrs.define
class Stalled(Chunk):
    """Not Novo's: the run has sent nothing but keepalives for `seconds`. It may yet go on.

    Attributes:
        seconds: How long the silence had lasted.
    """

    type = "ssepipe-stalled"
    seconds: float


class _StallWatch(Stage[Chunk, Chunk]):
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._run = Tracker()
        self._origin: Origin | None = None
        self._timer = SerialDisposable()

    def attach(self, source: Observable[Chunk], receiver: Receiver[Chunk], context: Context) -> abc.DisposableBase:
        self._gate = context.gate
        subscription = super().attach(source, receiver, context)
        self._restart()
        return CompositeDisposable(subscription, self._timer)

    def on_next(self, argument: Any, step: Callable[[Any, list[Chunk]], None] | None = None) -> None:
        super().on_next(argument, step)
        if step is None:  # chunks came
            self._restart()  # only now, so that the subscriber's own time does not count

    def feed(self, chunks: list[Chunk], out: list[Chunk]) -> None:
        for chunk in chunks:
            self._run.see(chunk)
        out += chunks
        self._origin = chunks[-1].origin or self._origin

    def end(self, error: Exception | None, out: list[Chunk]) -> Exception | None:
        self._timer.dispose()
        return error

    def _restart(self) -> None:
        self._time(_LEGS)

    def _time(self, legs: int) -> None:
        self._timer.disposable = CompositeDisposable()
        if self._timer.is_disposed or self._run.state.paused or self._run.state.ended:
            return
        if shut := [gate for gate in (self._gate, *self._gate.followers) if not gate.is_open]:
            # Nobody is reading, so silence proves nothing.
            shut[0].when_open(self._restart)
        elif legs:
            self._timer.disposable = self._context.schedule_relative(self._seconds / _LEGS, self._on_timer, legs - 1)
        else:
            self.on_next(Stalled(self._seconds, origin=self._origin), lambda signal, out: out.append(signal))

    def _on_timer(self, _: abc.SchedulerBase, legs: Any) -> None:
        self._time(legs)


def signal_stalls(after: float | timedelta) -> Operator[Chunk, Chunk]:
    """Pass the chunks on, and add a `Stalled` whenever none has come for `after` seconds: one for each silence.

    Heartbeats are chunks. Time does not count during a pause, or while a slow consumer holds the stream.
    """
    seconds = after.total_seconds() if isinstance(after, timedelta) else after
    if not seconds > 0:
        raise UsageError("the time after which a run counts as stalled must be positive")
    return lift(lambda: _StallWatch(seconds))
