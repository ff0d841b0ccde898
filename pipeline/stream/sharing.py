"""Shares one run among its consumers: it starts with the first, and stops when the last has left."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Coroutine, Iterable
from functools import partial
from typing import Any

from reactivex import abc
from reactivex.disposable import Disposable, SingleAssignmentDisposable

from ssepipe.bridge.blocking import shared_loop
from ssepipe.bridge.tracebacks import brief_interrupt
from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.core.context import Context
from ssepipe.operators.core.notices import Notice, Responded
from ssepipe.operators.core.stage import Receiver
from ssepipe.operators.core.tasks import running_loop, start_task
from ssepipe.operators.state.failures import attach
from ssepipe.operators.values.errors import BeginningMissing, MissedChunks, SinkError, StreamError, UsageError
from ssepipe.sinks.targets import Target, sinks_for
from ssepipe.stream.run import Phase, Run

_LONGEST_DELAY = 0.5  # seconds
_GONE_BY = "chunks have gone by: consume the stream earlier, or open it with keep_chunks=True"


class SharedRun:
    __slots__ = ("_subscribers", "_waiters", "_when_done", "ended", "run", "task", "watchers")

    def __init__(self, run: Run) -> None:
        self.run = run
        self.task: asyncio.Task[None] | None = None
        self.ended: Run | None = None  # `run` once it is done, or a pipeline's that found the answer in a store
        self.watchers: list[Callable[[Notice], None]] = []
        self._subscribers: dict[int, Context] = {}  # by the receiver's `id`: a user's stage may be unhashable
        self._waiters = 0
        self._when_done: list[Callable[[Run], None]] = []
        run.audience = self

    @property
    def has_consumers(self) -> bool:
        return bool(self._subscribers or self._waiters)

    def snapshot(self) -> Result:
        return (self.ended or self.run).snapshot()

    def when_done(self, callback: Callable[[Run], None]) -> None:
        callback(self.ended) if self.ended else self._when_done.append(callback)

    # Its life

    def start(self) -> asyncio.Task[None]:
        self.task = self.task or start_task(self._complete, self.run.stop)
        self._allow_batched_reads()
        self.run.gate.release(self)
        return self.task

    async def until_accepted(self) -> None:
        """Send the request, but keep the chunks back for the next consumer."""
        accepted, is_first = asyncio.Event(), self.task is None

        def hear(notice: Notice) -> None:
            if isinstance(notice, Responded) and notice.accepted and not accepted.is_set():
                accepted.set()
                if is_first and not self.has_consumers:
                    self.run.gate.hold(self)

        if self.ended or (self.task and self.run.info.taken):
            return
        self.watchers.append(hear)
        self.when_done(lambda _: accepted.set())
        task = self.task or self.start()
        try:
            await accepted.wait()
        except asyncio.CancelledError:
            if is_first and self._stop_if_unwanted():  # no consumer will come to close it
                await asyncio.wait([task])
            raise

    async def close(self) -> None:
        async def stop() -> None:
            self.run.stop()
            await asyncio.wait([self.start()])

        if self.task is None:
            self.run.stop()
        elif not self.task.done():
            await self._on_own_loop(stop)

    def finish(self, run: Run) -> None:
        self.ended = run
        callbacks, self._when_done = self._when_done, []
        for callback in callbacks:
            _guarded(callback, run)
        receivers, self.run.receivers, self._subscribers = self.run.receivers, (), {}
        for receiver in receivers:
            _guarded(self._tell_end, receiver)

    async def _complete(self) -> None:
        await self.run.run()
        self.finish(self.run)

    def _stop_if_unwanted(self) -> bool:
        self._allow_batched_reads()
        if unwanted := not self.has_consumers:
            self.run.stop()
        return unwanted

    def _allow_batched_reads(self) -> None:
        lingers = [writer.linger for writer in self.run.sinks.writers]
        self.run.gate.may_delay = 0 if self._subscribers else min([_LONGEST_DELAY, *lingers])

    async def _on_own_loop(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """A stream stays on the loop that started it, which for blocking code is the shared one."""
        if self.task is None or (loop := self.task.get_loop()) is asyncio.get_running_loop():
            await work()
        else:
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work(), loop))

    # Consumers that wait for the `Result`

    def into(self, targets: Iterable[Target], *, check: bool) -> Coroutine[Any, Any, Result]:
        # Not a coroutine itself, so that `wait_for` and `wait` neither hide the caller nor delay the sinks.
        loop = running_loop()
        callers = (threading.current_thread(), *((loop, asyncio.current_task()) if loop else ()))
        sinks = sinks_for(targets)
        if self.run.phase <= Phase.OPENING and not self.ended and (self.task is None or self.task.get_loop() is loop):
            self.run.add_sinks(sinks)
            sinks = []
        return self._result(sinks, check, callers)

    async def _result(self, late_sinks: list[Any], check: bool, callers: tuple[object, ...]) -> Result:
        if self.ended is None:
            if self.task and self.task.get_loop() in callers and running_loop() not in callers:
                raise UsageError("wait() would block the loop that this stream was started on: use await")
            with brief_interrupt():
                await self._on_own_loop(lambda: self._wait(late_sinks, callers))
        assert self.ended
        result, failure = self.ended.snapshot(), self.ended.failure
        if late_sinks:  # they came when the run was closing, or later
            self._check_not_missed(late_sinks)
            failure = await self.run.write_kept(late_sinks) or failure
        if failure and (check or isinstance(failure, SinkError | UsageError)):
            raise failure
        return result

    async def _wait(self, late_sinks: list[Any], callers: tuple[object, ...]) -> None:
        if late_sinks and self.run.phase < Phase.CLOSING:
            self._check_not_missed(late_sinks)
            self.run.add_sinks(late_sinks)
            late_sinks.clear()
        for context in self._subscribers.values():
            if context.gate.consumer in callers:  # its loop cannot go on until this returns
                self.run.gate.unfollow(context.gate)
        self._waiters += 1
        task = self.start()
        try:
            await asyncio.shield(task)
        finally:
            self._waiters -= 1
            if not task.done() and self._stop_if_unwanted():
                await asyncio.wait([task])  # cancelled: the sinks still get what has arrived

    def _check_not_missed(self, sinks: list[Any]) -> None:
        if self.run.phase > Phase.OPENING and any(getattr(sink, "wants", None) == "wire" for sink in sinks):
            raise self._missed("a recorder must be added before the request is sent")
        if self._has_missed_chunks:
            raise self._missed(_GONE_BY)

    @property
    def _has_missed_chunks(self) -> bool:
        served_elsewhere = self.ended is not None and self.task is None
        return served_elsewhere or (self.run.has_chunks and self.run.sinks.kept is None)

    def _missed(self, cause: str) -> MissedChunks:
        error = MissedChunks(cause)
        attach(error, self.snapshot())
        return error

    # Consumers that subscribe

    def subscribe(self, receiver: Receiver[Chunk], context: Context) -> abc.DisposableBase:
        if context.connection:
            context.connection.is_shared = True
        if self.ended is None and running_loop() is None:
            return self._subscribe_from_thread(receiver, context)
        if self._has_missed_chunks:  # the stream's own failure says more, as to `retry`
            receiver.on_error((self.ended and self.ended.failure) or self._missed(_GONE_BY))
            return Disposable()
        if kept := [chunk for chunks, _ in (self.run.sinks.kept or {}).get("answer", ()) for chunk in chunks]:
            receiver.on_next(kept)
        if self.ended:
            self._tell_end(receiver)
            return Disposable()
        self._subscribers[id(receiver)] = context
        self.run.receivers += (receiver,)
        self.run.gate.follow(context.gate)
        return Disposable(partial(self._leave_on, self.start().get_loop(), receiver))

    def _subscribe_from_thread(self, receiver: Receiver[Chunk], context: Context) -> abc.DisposableBase:
        subscription = SingleAssignmentDisposable()
        loop = self.task.get_loop() if self.task else shared_loop()
        loop.call_soon_threadsafe(lambda: subscription.set_disposable(self.subscribe(receiver, context)))
        return subscription

    def _leave_on(self, loop: asyncio.AbstractEventLoop, receiver: Receiver[Chunk]) -> None:
        if running_loop() is loop:
            self._leave(receiver)
        elif not loop.is_closed():
            loop.call_soon_threadsafe(self._leave, receiver)

    def _leave(self, receiver: Receiver[Chunk]) -> None:
        if context := self._subscribers.pop(id(receiver), None):
            self.run.receivers = tuple(other for other in self.run.receivers if other is not receiver)
            self.run.gate.unfollow(context.gate)
            if self._stop_if_unwanted() and self.task:
                context.tasks.add(self.task)

    def drop(self, receiver: Receiver[Chunk], error: Exception) -> None:
        self._leave(receiver)
        asyncio.get_running_loop().call_soon(receiver.on_error, error)

    def hear(self, notice: Notice) -> None:
        for watcher in self.watchers:
            _guarded(watcher, notice)
        for context in list(self._subscribers.values()):
            _guarded(context.notify, notice)

    def _tell_end(self, receiver: Receiver[Chunk]) -> None:
        assert self.ended
        failure = None if isinstance(self.ended.failure, BeginningMissing) else self.ended.failure
        # Rx raises an error back at us if the subscriber gave no `on_error`; `result()` still reports it.
        with contextlib.suppress(StreamError), self.run.assembler.origin.progress.telling_completion():
            receiver.on_error(failure) if failure else receiver.on_completed()


def _guarded(callback: Callable[[Any], None], argument: object) -> None:
    """One consumer's fault must not keep the news from the others."""
    try:
        callback(argument)
    except Exception as error:
        asyncio.get_running_loop().call_exception_handler({"message": "A stream's callback failed", "exception": error})
