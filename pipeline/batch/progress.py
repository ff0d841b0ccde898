"""How far a batch is."""

import time
from collections import Counter
from datetime import timedelta

from ssepipe.batch.throttle import Throttle
from ssepipe.batch.transport import Outage
from ssepipe.operators.values.errors import printable
from ssepipe.operators.values.status import Status
from ssepipe.sinks.render.plain import counted


class Progress:
    def __init__(self, total: int | None, throttle: Throttle, outage: Outage, *, shown: bool) -> None:
        self.total, self.shown = total, shown
        self.counts: Counter[Status] = Counter()
        self.running = self.from_store = 0
        self.stopped: str | None = None
        self.interrupted = self.over = False
        self._throttle, self._outage = throttle, outage
        self._started = time.monotonic()

    def finish(self, status: Status, *, from_store: bool, is_extra: bool) -> None:
        self.running -= 1
        self.counts[status] += 1
        self.from_store += from_store
        if is_extra and self.total is not None:
            self.total += 1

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
        counts = {"from the store": self.from_store, "running": self.running}
        return " · ".join([*(f"{count:,} {what}" for what, count in counts.items() if count), elapsed])

    @property
    def notice(self) -> str | None:
        if self.stopped and self.over:
            return f"Stopped: {self.stopped}."
        if self.stopped:
            waiting = f"Nothing more is sent. Finishing {counted(self.running, 'answer')} already paid for"
            if self.interrupted:
                return f"Interrupted. {waiting}: interrupt again to stop at once."
            return f"Stopping: {self.stopped}. {waiting}."
        if self._throttle.pause and not self.over:
            return f"The service asked to slow down: going on in {self._throttle.pause:.0f} s."
        if self._outage.cause:
            return f"The service cannot be reached: {printable(self._outage.cause)}."
        return None
