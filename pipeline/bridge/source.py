"""Turns a coroutine that produces items into an observable."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import TypeVar

from reactivex import abc
from reactivex.disposable import Disposable

from ssepipe.bridge.blocking import running_loop, shared_loop
from ssepipe.operators.core.context import Context
from ssepipe.operators.core.stage import Batched, Receiver
from ssepipe.operators.values.errors import Incomplete

T = TypeVar("T")
Emit = Callable[[list[T]], None]
_running: set[asyncio.Task[None]] = set()  # the loop holds its tasks only weakly


def produced_by(produce: Callable[[Emit[T], Context], Awaitable[None]]) -> Batched[T]:
    """Each subscription runs `produce` as a task, which disposing cancels. `produce` must mind `context.gate`."""

    def connect(receiver: Receiver[T], context: Context) -> abc.DisposableBase:
        task: asyncio.Task[None] | None = None
        live = True

        async def run() -> None:
            nonlocal live
            error = None
            try:
                await produce(receiver.on_next, context)
            except Exception as raised:
                error = raised
            if live:
                live = False
                receiver.on_error(error) if error else receiver.on_completed()

        def start() -> None:
            nonlocal task
            if live:
                task = loop.create_task(run())
                for tasks in (_running, context.tasks):
                    tasks.add(task)
                    task.add_done_callback(tasks.discard)
                task.add_done_callback(after_cancelling)

        def after_cancelling(_: object) -> None:
            nonlocal live
            if live:  # someone else cancelled it, and the subscriber would wait for ever
                live = False
                with contextlib.suppress(Incomplete):  # Rx raises it back if the subscriber gave no `on_error`
                    receiver.on_error(Incomplete("the stream was closed before its end", code="stopped"))

        def stop() -> None:
            nonlocal live
            if live:
                live = False
                if task and not loop.is_closed():
                    task.cancel() if running_loop() is loop else loop.call_soon_threadsafe(task.cancel)

        if here := running_loop():
            loop = here
            start()
        else:
            loop = shared_loop()
            loop.call_soon_threadsafe(start)
        return Disposable(stop)

    return Batched(connect)
