"""How far a batch is, shown in a terminal or a notebook and nowhere else."""

import asyncio
import sys
import time
from collections import Counter
from datetime import timedelta
from typing import Protocol

from ssepipe.batch.throttle import Throttle
from ssepipe.batch.transport import Outage
from ssepipe.operators.values.errors import printable
from ssepipe.operators.values.status import Status

_EVERY = 0.25  # seconds


class View(Protocol):
    def draw(self) -> None: ...
    def close(self) -> None: ...


class Progress:
    def __init__(self, total: int | None, throttle: Throttle, outage: Outage, *, shown: bool) -> None:
        self.total = total
        self.counts: Counter[Status] = Counter()
        self.running = 0
        self.stopped: str | None = None
        self.over = False
        self._throttle, self._outage, self._shown = throttle, outage, shown
        self._started = time.monotonic()
        self._view: View | None = None
        self._timer: asyncio.TimerHandle | None = None

    def __enter__(self) -> None:
        self._view = _view_here(self) if self._shown else None
        self._tick()

    def __exit__(self, *_: object) -> None:
        self.over = True
        if self._view and self._timer:
            self._timer.cancel()
            self._view.close()

    @property
    def headline(self) -> str:
        done = self.counts.total()
        return f"{done:,} done" if self.total is None else f"{done:,}/{self.total:,}"

    @property
    def size(self) -> int:
        """The rows that a full bar stands for."""
        return max(self.total or self.counts.total() + self.running, 1)

    @property
    def activity(self) -> str:
        elapsed = str(timedelta(seconds=int(time.monotonic() - self._started))).removeprefix("0:")
        return f"{self.running:,} running · {elapsed}" if self.running else elapsed

    @property
    def notice(self) -> str | None:
        if self.stopped and self.over:
            return f"Stopped: {self.stopped}."
        if self.stopped:
            return f"Stopping: {self.stopped}. Waiting for the answers that are under way."
        if self._throttle.pause and not self.over:
            return f"The service asked to slow down: going on in {self._throttle.pause:.0f} s."
        if self._outage.cause:
            return f"The service cannot be reached: {printable(self._outage.cause)}."
        return None

    def _tick(self) -> None:
        if self._view:
            self._view.draw()
            self._timer = asyncio.get_running_loop().call_later(_EVERY, self._tick)


def _view_here(progress: Progress) -> View | None:
    from ssepipe.sinks.live.notebook import in_kernel

    if in_kernel():
        from ssepipe.batch.html import NotebookBar

        return NotebookBar(progress)
    if sys.stderr and sys.stderr.isatty():
        from ssepipe.batch.terminal import TerminalBar

        return TerminalBar(progress)
    return None
