"""Reads a batch's streams, a few at a time."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from typing import Any
from weakref import WeakValueDictionary

from ssepipe.batch.progress import Progress
from ssepipe.batch.refusals import Refusals
from ssepipe.batch.results import Results
from ssepipe.batch.steps import Step, Steps
from ssepipe.batch.throttle import Throttle
from ssepipe.batch.views import showing
from ssepipe.bridge import interrupts
from ssepipe.bridge.tracebacks import brief_interrupt
from ssepipe.operators.answer.result import Result
from ssepipe.operators.core.notices import Notice, Responded
from ssepipe.operators.values.errors import Incomplete, StreamError
from ssepipe.sinks.base import is_store
from ssepipe.sinks.held import held_open


class Runner:
    """`durable` says that the answers can be fetched again, so that nothing is lost by cutting them short."""

    def __init__(
        self,
        work: AsyncIterable[Steps],
        *,
        sinks: list[Any],
        concurrency: int,
        throttle: Throttle,
        progress: Progress,
        durable: bool,
        index: Any,
    ) -> None:
        self._work, self._sinks, self._index = work, sinks, index
        self._throttle, self._progress, self._durable = throttle, progress, durable
        self._loop = asyncio.get_running_loop()
        self._slots = asyncio.Semaphore(concurrency)
        self._threads: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._refusals = Refusals()
        self._kept: list[tuple[tuple[int, ...], Result, bool]] = []  # with its order, and whether a store had it
        self._outbox: asyncio.Queue[Result | None] | None = None  # in place of `_kept`; None ends it
        self._room = asyncio.Semaphore(0)  # released for each result that was taken from the outbox
        self._running: set[asyncio.Task[None]] = set()
        self._feeder: asyncio.Task[None] | None = None
        self._error: Exception | None = None
        self._cut = False

    @property
    def results(self) -> Results:
        self._kept.sort(key=lambda kept: kept[0])
        return Results(
            [result for _, result, _ in self._kept],
            stopped=self._progress.stopped,
            index=None if self._index is None else self._index[[order[0] for order, _, _ in self._kept]],
            from_store={result.stream_id for _, result, stored in self._kept if stored},
            can_ask_again=not self._durable and any(map(is_store, self._sinks)),
        )

    async def run(self) -> None:
        """Read everything into `results`."""
        with brief_interrupt():
            async with self._in_background() as work:
                await asyncio.shield(work)

    async def as_completed(self) -> AsyncGenerator[Result, None]:
        """Hand over each result, and keep none."""
        self._outbox = outbox = asyncio.Queue[Result | None]()
        with brief_interrupt():
            async with self._in_background() as work:
                work.add_done_callback(lambda _: outbox.put_nowait(None))
                while (result := await outbox.get()) is not None:
                    yield result
                    self._room.release()

    def close(self) -> None:
        """Begin no more rows. Any thread may call it."""
        self._loop.call_soon_threadsafe(self._fail, Incomplete("the client was closed before the end of the batch"))

    @contextlib.asynccontextmanager
    async def _in_background(self) -> AsyncIterator[asyncio.Task[None]]:
        async with contextlib.nullcontext() if self._durable else interrupts.postponed(self._on_signal):
            # In a task of its own, so that cancelling never lands in the middle of closing a sink.
            work = asyncio.create_task(self._read_all())
            try:
                yield work
            finally:
                if not work.done():
                    self._stop("interrupted", cut=True)
                await asyncio.shield(work)
        if self._error:
            raise self._error

    def _on_signal(self) -> None:
        self._loop.call_soon_threadsafe(self._interrupt)

    def _interrupt(self) -> None:
        self._progress.interrupted = True
        self._stop("interrupted", cut=False)
        self._error = self._error or Incomplete("the batch was interrupted")  # if the signal's handler raises nothing

    async def _read_all(self) -> None:
        with showing(self._progress):
            try:
                async with held_open(self._sinks):
                    if not self._progress.stopped:
                        self._feeder = asyncio.create_task(self._feed())
                        await asyncio.wait([self._feeder])
                    if self._running:
                        await asyncio.wait(self._running)
            except StreamError as error:
                self._fail(error)
            if not self._progress.stopped and (refusal := self._refusals.throughout()):
                self._fail(refusal)

    async def _feed(self) -> None:
        try:
            await self._slots.acquire()
            async for steps in self._work:
                self._running.add(task := asyncio.create_task(self._read_steps(steps, next(steps))))
                task.add_done_callback(self._running.discard)
                await self._slots.acquire()
                # A row that is begun is noted in the stores, and would be in doubt if the process died meanwhile.
                while self._throttle.pause:
                    await asyncio.sleep(self._throttle.pause)
        except Exception as error:  # of the user's iterator, or a mistake in the call
            self._fail(error)

    async def _read_steps(self, steps: Steps, step: Step) -> None:
        try:
            while True:
                # Rows that share a thread wait here, where stopping the batch leaves no trace of them.
                thread = step.stream.ids.thread_id
                lock = self._threads.setdefault(thread, asyncio.Lock()) if thread else asyncio.Lock()
                must_wait = lock.locked()
                async with lock:
                    if must_wait and self._progress.stopped:
                        return
                    result = await self._read(step)
                if self._outbox and not self._progress.stopped:
                    await self._room.acquire()
                if self._progress.stopped:
                    return
                step = steps.send(result)
        except StopIteration:
            pass
        except Exception as error:
            self._fail(error)
        finally:
            self._slots.release()

    async def _read(self, step: Step) -> Result:
        stream, began, responses = step.stream, time.time(), []

        def hear(notice: Notice) -> None:
            if isinstance(notice, Responded) and notice.accepted:
                responses.append(True)

        stream.notices.subscribe(hear)
        self._progress.running += 1
        failure = None
        try:
            await stream.into(*(sink for sink in self._sinks if not (step.is_placeholder and is_store(sink))))
        except StreamError as error:
            failure = error
        finally:
            result = stream.snapshot()
            taken, is_older = result.info.taken, (result.info.started_at or began) < began
            from_store = not responses and (is_older if taken is None else taken)
            self._progress.finish(result.status, from_store=from_store, is_extra=step.is_extra)
            if self._outbox:
                self._outbox.put_nowait(result)
            else:
                self._kept.append((step.order, result, from_store))
        if self._refusals.should_stop(step, result, failure) and failure:
            self._fail(failure)
        return result

    def _fail(self, error: Exception) -> None:
        # Answers that are on their way have been paid for, so they are read to their end.
        self._error = self._error or error
        self._stop(str(error) if isinstance(error, StreamError) else type(error).__name__, cut=self._durable)

    def _stop(self, why: str, *, cut: bool) -> None:
        self._progress.stopped = self._progress.stopped or why
        if self._feeder:
            self._feeder.cancel()
        self._throttle.close()
        for _ in self._running:  # they need no longer wait for the consumer
            self._room.release()
        if cut and not self._cut:
            self._cut = True  # once: a second cancellation would stop the streams from closing their sinks
            for task in self._running:
                # After the task's first step, so that its row reaches the sinks.
                self._loop.call_soon(task.cancel)
