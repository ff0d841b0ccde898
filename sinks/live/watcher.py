"""A sink that looks at the answer so far, at a rate that it can afford."""

import asyncio
import time
from collections.abc import Callable

from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks import Chunk
from ssepipe.sinks.base import Batch, Sink

REST_PER_WORK = 9


class Watcher(Sink):
    """A snapshot costs more as the answer grows. Resting in proportion keeps looking to a tenth of the time."""

    wants = "answer"
    linger = 0
    interval = 0.08  # seconds between looks, at least

    def __init__(self) -> None:
        self._changed: dict[str, Callable[[], Result]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._rest = self.interval
        self._failure: Exception | None = None

    def look(self, so_far: Result) -> None:
        raise NotImplementedError

    async def write(self, batch: Batch[Chunk]) -> None:
        if failure := self._failure:
            self._failure = None
            raise failure
        self._changed[batch.stream.stream_id] = batch.snapshot
        self._timer = self._timer or asyncio.get_running_loop().call_later(self._rest, self._look_at_changed)

    async def close(self, result: Result) -> None:
        self._changed.pop(result.stream_id, None)
        if self._timer and not self._changed:
            self._timer.cancel()
            self._timer, self._rest = None, self.interval

    def _look_at_changed(self) -> None:
        changed, self._changed, self._timer = self._changed, {}, None
        began = time.thread_time()
        try:
            for snapshot in changed.values():
                self.look(snapshot())
        except Exception as error:  # the stream hears of it with the next write
            self._failure = error
        self._rest = max(self.interval, REST_PER_WORK * (time.thread_time() - began))
