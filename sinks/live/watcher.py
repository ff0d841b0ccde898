"""The base of the live views: a sink that is shown the answer so far, at a limited rate."""

import asyncio
import time
from collections.abc import Callable

from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks import Chunk
from ssepipe.sinks.base import Batch, Sink

IDLE_PER_WORK = 9


class Watcher(Sink):
    """A snapshot costs more as the answer grows. Waiting in proportion keeps drawing to a tenth of the CPU time."""

    wants = "answer"
    linger = 0
    interval = 0.08  # seconds between updates, at least

    def __init__(self) -> None:
        self._changed: dict[str, Callable[[], Result]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._delay = self.interval
        self._failure: Exception | None = None

    def update(self, so_far: Result) -> None:
        """Show the answer so far."""
        raise NotImplementedError

    async def write(self, batch: Batch[Chunk]) -> None:
        """Schedule an update."""
        if failure := self._failure:
            self._failure = None
            raise failure
        self._changed[batch.stream.stream_id] = batch.snapshot
        self._schedule()

    def repeat(self, so_far: Result) -> None:
        """Call `update` again, with this result unless a newer one is due."""
        self._changed.setdefault(so_far.stream_id, lambda: so_far)
        self._schedule()

    def _schedule(self) -> None:
        self._timer = self._timer or asyncio.get_running_loop().call_later(self._delay, self._update_changed)

    async def close(self, result: Result) -> None:
        """Cancel the stream's pending update."""
        self._changed.pop(result.stream_id, None)
        if self._timer and not self._changed:
            self._timer.cancel()
            self._timer, self._delay = None, self.interval

    def _update_changed(self) -> None:
        changed, self._changed, self._timer = self._changed, {}, None
        began = time.thread_time()
        try:
            for snapshot in changed.values():
                self.update(snapshot())
        except Exception as error:  # raised by the next write
            self._failure = error
        self._delay = max(self.interval, IDLE_PER_WORK * (time.thread_time() - began))
