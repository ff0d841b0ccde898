"""Turns a coroutine that produces items into an observable."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from reactivex import abc

from ssepipe.bridge.blocking import shared_loop
from ssepipe.operators.core.context import Context
from ssepipe.operators.core.stage import Batched, Receiver
from ssepipe.operators.core.tasks import running_loop
from ssepipe.operators.values.errors import Incomplete

T = TypeVar("T")
Emit = Callable[[list[T]], None]
Produce = Callable[[Emit[T], Context], Awaitable[None]]
_running: set[asyncio.Task[None]] = set()  # the loop holds its tasks only weakly


class _Production(abc.DisposableBase):
    """One subscription's task."""

    def __init__(self, produce: Produce[T], receiver: Receiver[T], context: Context) -> None:
        self._produce, self._context = produce, context
        self._receiver: Receiver[Any] = receiver
        self._task: asyncio.Task[None] | None = None
        self._live = True
        here = running_loop()
        self._loop = here or shared_loop()
        self._start() if here else self._loop.call_soon_threadsafe(self._start)

    def _start(self) -> None:
        if self._live:
            self._task = self._loop.create_task(self._run())
            _running.add(self._task)
            self._context.tasks.add(self._task)
            self._task.add_done_callback(self._after_task)

    async def _run(self) -> None:
        error = None
        try:
            await self._produce(self._receiver.on_next, self._context)
        except Exception as raised:
            error = raised
        if self._live:
            self._live = False
            self._receiver.on_error(error) if error else self._receiver.on_completed()

    def _after_task(self, task: asyncio.Task[None]) -> None:
        self._task = None
        _running.discard(task)
        self._context.tasks.discard(task)
        if self._live:  # someone else cancelled it, and the subscriber would wait for ever
            self._live = False
            with contextlib.suppress(Incomplete):  # Rx raises it back if the subscriber gave no `on_error`
                self._receiver.on_error(Incomplete("the stream was closed before its end", code="stopped"))

    def dispose(self) -> None:
        was_live, self._live, task, loop = self._live, False, self._task, self._loop
        if was_live and task and not loop.is_closed():
            task.cancel() if running_loop() is loop else loop.call_soon_threadsafe(task.cancel)


def produced_by(produce: Produce[T]) -> Batched[T]:
    """Each subscription runs `produce` as a task, which disposing cancels. `produce` must mind `context.gate`."""
    return Batched(_Production, produce)
