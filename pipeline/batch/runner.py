"""Runs a stream for each row, a few at a time."""

import asyncio
from collections.abc import Callable
from typing import Any

from ssepipe.batch.progress import Progress
from ssepipe.batch.results import Results
from ssepipe.batch.rows import Row, Rows
from ssepipe.batch.throttle import Throttle
from ssepipe.operators.answer.result import Result
from ssepipe.operators.values.errors import KEY_REFUSED, Incomplete, LimitExceeded, SinkError, StreamError, UsageError
from ssepipe.sinks.held import held_open
from ssepipe.stream.stream import Stream


class Runner:
    """`durable` says that the answers can be fetched again, so that nothing is lost by cutting them short."""

    def __init__(
        self,
        rows: Rows,
        open_stream: Callable[[Row], Stream],
        *,
        sinks: list[Any],
        concurrency: int,
        throttle: Throttle,
        progress: Progress,
        durable: bool,
    ) -> None:
        self._rows, self._open_stream, self._sinks = rows, open_stream, sinks
        self._throttle, self._progress, self._durable = throttle, progress, durable
        self._loop = asyncio.get_running_loop()
        self._slots = asyncio.Semaphore(concurrency)
        self._begun: list[Stream | Result] = []
        self._running: set[asyncio.Task[None]] = set()
        self._feeder: asyncio.Task[None] | None = None
        self._error: Exception | None = None
        self._cut = False

    @property
    def results(self) -> Results:
        results = [row.snapshot() if isinstance(row, Stream) else row for row in self._begun]
        index = None if self._rows.index is None else self._rows.index[: len(results)]
        return Results(results, stopped=self._progress.stopped, id_names=list(self._rows.id_names), index=index)

    async def run(self) -> None:
        # In a task of its own, so that cancelling never lands in the middle of closing a sink.
        work = asyncio.create_task(self._work())
        try:
            await asyncio.shield(work)
        except asyncio.CancelledError:
            self._stop("interrupted", cut=True)
            await asyncio.shield(work)
            raise
        if self._error:
            raise self._error

    def close(self) -> None:
        """Begin no more rows. Any thread may call it."""
        self._loop.call_soon_threadsafe(self._fail, Incomplete("the client was closed before the end of the batch"))

    async def _work(self) -> None:
        with self._progress:
            try:
                async with held_open(self._sinks):
                    if not self._progress.stopped:
                        self._feeder = asyncio.create_task(self._feed())
                        await asyncio.wait([self._feeder])
                    if self._running:
                        await asyncio.wait(self._running)
            except StreamError as error:
                self._fail(error)

    async def _feed(self) -> None:
        try:
            await self._slots.acquire()
            async for row in self._rows:
                stream = self._open_stream(row)
                self._running.add(task := asyncio.create_task(self._read(stream, len(self._begun))))
                task.add_done_callback(self._running.discard)
                self._begun.append(stream)
                await self._slots.acquire()
                # A row that is begun is noted in the stores, and would be in doubt if the process died meanwhile.
                while self._throttle.pause:
                    await asyncio.sleep(self._throttle.pause)
        except Exception as error:  # of the user's iterator, or a mistake in the call
            self._fail(error)

    async def _read(self, stream: Stream, place: int) -> None:
        self._progress.running += 1
        try:
            await stream.into(*self._sinks)
        except StreamError as error:
            if _would_fail_the_rest(error):
                self._fail(error)
        except Exception as error:
            self._fail(error)
        finally:
            self._begun[place] = result = stream.snapshot()
            self._progress.running -= 1
            self._progress.counts[result.status] += 1
            self._slots.release()

    def _fail(self, error: Exception) -> None:
        # Answers that are on their way have been paid for, so they are read to their end.
        self._error = self._error or error
        self._stop(str(error) if isinstance(error, StreamError) else type(error).__name__, cut=self._durable)

    def _stop(self, why: str, *, cut: bool) -> None:
        self._progress.stopped = self._progress.stopped or why
        if self._feeder:
            self._feeder.cancel()
        self._throttle.close()
        if cut and not self._cut:
            self._cut = True  # once: a second cancellation would stop the streams from closing their sinks
            for task in self._running:
                # After the task's first step, so that its row reaches the sinks.
                self._loop.call_soon(task.cancel)


def _would_fail_the_rest(error: StreamError) -> bool:
    asked_to_stay_away = isinstance(error, LimitExceeded) and error.http_status == 429
    return asked_to_stay_away or isinstance(error, SinkError | UsageError) or error.http_status in KEY_REFUSED
