"""One answer on its way: an observable of chunks that runs once and keeps its `Result`."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Coroutine
from typing import Any

from reactivex import Observable, Subject, abc
from reactivex.disposable import Disposable, SingleAssignmentDisposable

from ssepipe import sinks
from ssepipe.bridge.blocking import running_loop, shared_loop
from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.core.context import Flow
from ssepipe.operators.core.notices import AttachedAfter, Ended, GatedBy, Notice, Responded, Speaking
from ssepipe.operators.core.stage import Receiver
from ssepipe.operators.state.assembler import attach
from ssepipe.operators.values.errors import BeginningMissing, MissedChunks, SinkError, StreamError, UsageError
from ssepipe.operators.values.info import Ids, StreamInfo
from ssepipe.sinks.tables import CHUNKS, table_named
from ssepipe.sinks.targets import Target, sinks_for
from ssepipe.stream.pipe import Pipe
from ssepipe.stream.run import Run
from ssepipe.stream.spec import Recipe

_LASTING = (Responded, AttachedAfter, Ended)
_GONE_BY = "chunks have gone by: consume the stream earlier, or open it with keep_chunks=True"


class Stream(Pipe[Chunk]):
    """It starts with its first consumer, and closes its connection when the last one leaves."""

    def __init__(self, recipe: Recipe, *, keep_chunks: bool = False) -> None:
        super().__init__(self._join)
        self._recipe = recipe
        self._run = Run(recipe, self._deliver, self._notify)
        if keep_chunks:
            self._run.keep_log()
        self._kept: list[Chunk] | None = [] if keep_chunks else None
        self._subscribers: dict[Receiver[Chunk], Flow] = {}
        self._waiters: set[object] = set()
        self._watchers: list[Callable[[Notice], None]] = []
        # The latest of each kind that a late subscriber's operators still need to hear.
        self._lasting_notices: dict[type, Notice] = {Speaking: Speaking(recipe.dialect)} if recipe.dialect else {}
        self._when_done: list[Callable[[Result], None]] = []
        self._task: asyncio.Task[None] | None = None
        self._outcome: tuple[Result, StreamError | None] | None = None

    @staticmethod
    def of_chunks(chunks: Observable[Chunk], *, keep_chunks: bool = False) -> "Stream":
        """A stream around a pipeline of your own."""
        return Stream(Recipe(source=chunks, dialect=None, info=StreamInfo()), keep_chunks=keep_chunks)

    def __repr__(self) -> str:
        state = self._outcome[0].status if self._outcome else "running" if self._task else "not started"
        return f"<Stream {self.info.stream_id}: {state}>"

    @property
    def info(self) -> StreamInfo:
        return self._outcome[0].info if self._outcome else self._run.assembler.info

    @property
    def ids(self) -> Ids:
        """The service's ids, as soon as the response's headers have arrived."""
        return self.info.ids

    @property
    def started(self) -> bool:
        return self._task is not None

    @property
    def has_consumers(self) -> bool:
        return bool(self._subscribers or self._waiters)

    def snapshot(self) -> Result:
        """The answer so far, without what was withdrawn. It may be ahead of the chunk that you are handling."""
        return self._outcome[0] if self._outcome else self._run.assembler.snapshot()

    @property
    def notices(self) -> Observable[Notice]:
        """Responses and reconnects as they happen. Subscribing does not start the stream."""
        subject: Subject[Notice] = Subject()
        self._watchers.append(subject.on_next)
        self.when_done(lambda _: subject.on_completed())
        return subject

    def when_done(self, callback: Callable[[Result], None]) -> None:
        """Call back with the `Result` when the stream has stopped, however it did. Does not start it."""
        callback(self._outcome[0]) if self._outcome else self._when_done.append(callback)

    def result(self, *, check: bool = True) -> Coroutine[Any, Any, Result]:
        """Wait for the `Result`. One that is not whole is raised as a `StreamError`, unless `check=False`."""
        return self.into(check=check)

    def into(self, *targets: Target, check: bool = True) -> Coroutine[Any, Any, Result]:
        """Like `result`, writing to sinks, paths or URLs. A sink's failure is raised whatever `check` is."""
        # Not a coroutine itself, so that `wait_for` and `wait` neither hide the caller nor delay the sinks.
        loop = running_loop()
        callers = (threading.current_thread(), *((loop, asyncio.current_task()) if loop else ()))
        chosen = sinks_for(targets)
        if not self._run.begun and (self._task is None or self._task.get_loop() is loop):
            while chosen:
                self._run.add_sink(chosen.pop(0))
        return self._finish(chosen, check, callers)

    def show(self, *targets: Target, check: bool = True) -> Coroutine[Any, Any, Result]:
        """Like `into`, with a live view in the notebook or on the terminal."""
        from ssepipe.sinks.live.notebook import in_kernel

        return self.into(sinks.Notebook() if in_kernel() else sinks.Terminal(), *targets, check=check)

    async def to_pandas(self, table: str = "results", *, check: bool = True) -> Any:
        """Wait for the `Result`, and return one of its tables."""
        return (await self._result_with(table, check)).to_pandas(table)

    async def to_polars(self, table: str = "results", *, check: bool = True) -> Any:
        return (await self._result_with(table, check)).to_polars(table)

    async def to_arrow(self, table: str = "results", *, check: bool = True) -> Any:
        return (await self._result_with(table, check)).to_arrow(table)

    async def _result_with(self, table: str, check: bool) -> Result:
        # A misspelt name is refused here, before the question is sent.
        if table_named(table) is CHUNKS and not self._run.has_chunks:
            self._run.keep_log()
        return await self.result(check=check)

    async def connected(self) -> Ids:
        """Send the request and wait for its headers. Chunks then wait for the next consumer."""
        accepted = asyncio.Event()
        self._watchers.append(lambda n: accepted.set() if isinstance(n, Responded) and n.accepted else None)
        self.when_done(lambda _: accepted.set())
        if self._task is None:
            self._start()
            self._watchers.append(self._hold_after_headers)
        if not self.info.taken:
            await accepted.wait()
        if self._outcome and self._outcome[1] and not self.info.taken:
            raise self._outcome[1]
        return self.ids

    async def aclose(self) -> None:
        """Close the connection and the sinks. The `Result` keeps what has arrived."""
        if self._task is None:
            self._run.stop()
        elif not self._task.done():
            await self._on_own_loop(self._stop)

    async def _stop(self) -> None:
        self._run.stop()
        await asyncio.wait([self._start()])

    async def _on_own_loop(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """A stream stays on the loop that started it, which for blocking code is the shared one."""
        if self._task is None or (loop := self._task.get_loop()) is asyncio.get_running_loop():
            await work()
        else:
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work(), loop))

    def _hold_after_headers(self, notice: Notice) -> None:
        if isinstance(notice, Responded) and not self.has_consumers:
            self._run.gate.hold(self)

    async def _finish(self, late_sinks: list[Any], check: bool, callers: tuple[object, ...]) -> Result:
        if any(getattr(sink, "wants", None) == "wire" for sink in late_sinks):
            raise self._missed("a recorder must be added before the request is sent")
        if late_sinks and (self._run.has_chunks or self._run.concluded):
            return await self._write_kept(late_sinks, check)
        if self._outcome is None:
            if self._task and self._task.get_loop() in callers and running_loop() not in callers:
                raise UsageError("wait() would block the loop that this stream was started on: use await")
            await self._on_own_loop(lambda: self._wait(late_sinks, callers))
        assert self._outcome
        result, failure = self._outcome
        if failure and (check or isinstance(failure, SinkError | UsageError)):
            raise failure
        return result

    async def _wait(self, late_sinks: list[Any], callers: tuple[object, ...]) -> None:
        for sink in late_sinks:
            self._run.add_sink(sink)
        for flow in self._subscribers.values():
            if flow.gate.consumer in callers:  # its loop cannot go on until this returns
                self._run.gate.unfollow(flow.gate)
        self._waiters.add(waiter := object())
        task = self._start()
        try:
            await asyncio.shield(task)
        finally:
            self._waiters.remove(waiter)
            if not task.done() and self._stop_if_unwanted():
                await asyncio.wait([task])  # cancelled: the sinks still get what has arrived

    async def _write_kept(self, chosen: list[Any], check: bool) -> Result:
        if self._kept is None:
            raise self._missed(_GONE_BY)
        result = await self.result(check=False)
        return await Stream(self._recipe.retelling(result)).into(*chosen, check=check)

    def _join(self, receiver: Receiver[Chunk], flow: Flow) -> abc.DisposableBase:
        if self._outcome is None and running_loop() is None:
            return self._join_from_thread(receiver, flow)
        if self._run.has_chunks and self._kept is None:
            receiver.on_error(self._missed(_GONE_BY))
            return Disposable()
        flow.notify(GatedBy(self._run.gate))
        for notice in self._lasting_notices.values():
            flow.notify(notice)
        if self._kept:
            receiver.on_next(self._kept.copy())
        if self._outcome:
            self._tell_end(receiver)
            return Disposable()
        self._subscribers[receiver] = flow
        self._run.gate.follow(flow.gate)
        loop = self._start().get_loop()

        def leave() -> None:
            if running_loop() is loop:
                self._leave(receiver)
            elif not loop.is_closed():
                loop.call_soon_threadsafe(self._leave, receiver)

        return Disposable(leave)

    def _join_from_thread(self, receiver: Receiver[Chunk], flow: Flow) -> abc.DisposableBase:
        subscription = SingleAssignmentDisposable()
        loop = self._task.get_loop() if self._task else shared_loop()
        loop.call_soon_threadsafe(lambda: subscription.set_disposable(self._join(receiver, flow)))
        return subscription

    def _leave(self, receiver: Receiver[Chunk]) -> None:
        if flow := self._subscribers.pop(receiver, None):
            self._run.gate.unfollow(flow.gate)
            if self._stop_if_unwanted() and self._task:
                flow.tasks.add(self._task)

    def _start(self) -> asyncio.Task[None]:
        self._task = self._task or asyncio.create_task(self._complete())
        self._set_patience()
        self._run.gate.release(self)
        return self._task

    def _stop_if_unwanted(self) -> bool:
        self._set_patience()
        if unwanted := not self.has_consumers:
            self._run.stop()
        return unwanted

    def _set_patience(self) -> None:
        self._run.gate.patient = not self._subscribers and all(d.linger for d in self._run.deliveries)

    async def _complete(self) -> None:
        self._outcome = await self._run.run()
        for callback in self._when_done:
            _guarded(callback, self._outcome[0])
        subscribers, self._subscribers = self._subscribers, {}
        for receiver in subscribers:
            _guarded(self._tell_end, receiver)

    def _tell_end(self, receiver: Receiver[Chunk]) -> None:
        assert self._outcome
        failure = None if isinstance(self._outcome[1], BeginningMissing) else self._outcome[1]
        # Rx raises an error back at us if the subscriber gave no `on_error`; `result()` still reports it.
        with contextlib.suppress(StreamError):
            receiver.on_error(failure) if failure else receiver.on_completed()

    def _deliver(self, chunks: list[Chunk]) -> None:
        if self._kept is not None:
            self._kept += chunks
        for receiver in list(self._subscribers) if self._subscribers else ():
            try:
                receiver.on_next(chunks)
            except Exception as error:  # one subscriber's fault must not cost the others their answer
                self._leave(receiver)
                asyncio.get_running_loop().call_soon(receiver.on_error, error)

    def _notify(self, notice: Notice) -> None:
        if isinstance(notice, _LASTING):
            self._lasting_notices[type(notice)] = notice
        for watcher in self._watchers:
            _guarded(watcher, notice)
        for flow in list(self._subscribers.values()):
            _guarded(flow.notify, notice)

    def _missed(self, cause: str) -> MissedChunks:
        error = MissedChunks(cause)
        attach(error, self.snapshot())
        return error


def _guarded(callback: Callable[[Any], None], argument: object) -> None:
    """One consumer's fault must not keep the news from the others."""
    try:
        callback(argument)
    except Exception as error:
        asyncio.get_running_loop().call_exception_handler({"message": "A stream's callback failed", "exception": error})
