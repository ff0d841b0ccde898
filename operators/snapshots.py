"""The answer so far, at a steady rate."""

import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from reactivex import compose
from reactivex.disposable import SerialDisposable

from ssepipe.operators.answer.result import Result
from ssepipe.operators.assemble import Assembly
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.core.stage import Operator, lift
from ssepipe.operators.one_answer import one_answer
from ssepipe.operators.translate import translate
from ssepipe.operators.values.errors import UsageError

# A snapshot costs as much as the answer is long. Resting this many times as long keeps their total linear.
_REST = 4


class _Snapshots(Assembly):
    def __init__(self, every: float, check: bool) -> None:
        super().__init__(None, check=False)
        self._every, self._raises = every, check
        self._timer = SerialDisposable()
        self._ticking = self._changed = False
        self._lock = threading.RLock()  # without an event loop, Rx runs timers on other threads

    def on_next(self, argument: Any, step: Callable[[Any, list[Result]], None] | None = None) -> None:
        with self._lock:
            super().on_next(argument, step)

    def feed(self, chunks: list[Chunk], out: list[Result]) -> None:
        super().feed(chunks, out)
        self._changed = True
        if not self._ticking:
            self._wait(self._every)

    def _wait(self, seconds: float) -> None:
        self._ticking = True
        self._timer.disposable = self._context.schedule_relative(seconds, self._on_timer)

    def _on_timer(self, *_: object) -> None:
        try:
            self.on_next(None, self._tick)
        except Exception as error:  # the subscriber's own, which no source is there to catch
            self.on_error(error)

    def _tick(self, _: None, out: list[Result]) -> None:
        self._ticking = False
        if self._changed:
            began = time.thread_time()
            if self._context.gate.is_open:
                self._changed = False
                out.append(self.assembler.snapshot())
            self._wait(max(self._every, _REST * (time.thread_time() - began)))

    def dispose(self) -> None:
        with self._lock:
            super().dispose()
        self._timer.dispose()

    def end(self, error: Exception | None, out: list[Result]) -> Exception | None:
        result, failure = self.assembler.conclude(error)
        if isinstance(failure, UsageError):
            return failure
        out.append(result)
        return failure if self._raises else None


def snapshots(every: float | timedelta = 0.1, *, check: bool = True) -> Operator[Chunk, Result]:
    """Emit the answer so far as a `Result`, at a steady rate while it changes, and once more at the end.

    A snapshot holds nothing that was withdrawn, and is `incomplete` until the end. A consumer that is behind
    skips some.

    Args:
        every: The seconds between two snapshots.
        check: Whether the last snapshot of an answer that is not whole is followed by its `StreamError`.
    """
    seconds = every.total_seconds() if isinstance(every, timedelta) else every
    if not seconds > 0:
        raise UsageError("snapshots() needs every= to be more than 0 seconds")
    return compose(translate(), one_answer(), lift(lambda: _Snapshots(seconds, check)))
