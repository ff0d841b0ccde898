"""Lets `async for` pull from an observable, which pushes."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable
from threading import current_thread, get_ident
from typing import Any, Generic, TypeVar

import attrs
from reactivex import Observable, Observer, abc
from reactivex.scheduler.eventloop import AsyncIOThreadSafeScheduler

from ssepipe.bridge.tracebacks import brief_interrupt
from ssepipe.operators.core.context import Context
from ssepipe.operators.core.gate import Gate
from ssepipe.operators.core.stage import Batched, Receiver, connect
from ssepipe.operators.core.tasks import running_loop
from ssepipe.operators.one_answer import mark_fallbacks

T = TypeVar("T")
_MOST_LISTS = 8


class _Inbox(Generic[T]):
    """A list goes straight to a reader that waits. Otherwise it is queued."""

    __slots__ = ("_loop", "_thread", "error", "gate", "is_full", "lists", "stopped", "waiter")

    def __init__(self) -> None:
        self.gate = Gate()
        self.lists: deque[list[T]] = deque()
        self.stopped = self.is_full = False
        self.error: Exception | None = None
        self.waiter: asyncio.Future[list[T]] | None = None
        self._loop = asyncio.get_running_loop()
        self._thread = current_thread().ident

    def on_next(self, items: list[T]) -> None:
        """An empty list only wakes the reader."""
        if get_ident() != self._thread:  # a stock operator has moved to a thread
            self.lists.append(items)
            self._loop.call_soon_threadsafe(self.on_next, [])
        elif self.waiter and not self.waiter.done():
            if self.lists:  # from a thread, and so ahead of these
                self.lists.append(items)
                items = []
            self.waiter.set_result(items)
        else:
            if items:
                self.lists.append(items)
            if len(self.lists) >= _MOST_LISTS:
                self.is_full = True
                self.gate.hold(self)

    def on_error(self, error: Exception) -> None:
        self.error = error
        self.on_completed()

    def on_completed(self) -> None:
        self.stopped = True
        self.on_next([])


async def pull(source: Observable[T], consumer: object, *, whole_lists: bool = False) -> AsyncGenerator[T, None]:
    inbox: _Inbox[T] = _Inbox()
    loop = asyncio.get_running_loop()
    context = Context(AsyncIOThreadSafeScheduler(loop), inbox.gate)
    inbox.gate.consumer = consumer
    subscription = connect(source, inbox, context)
    try:
        while True:
            if inbox.lists:
                items = inbox.lists.popleft()
            elif inbox.stopped:
                break
            elif inbox.is_full:
                inbox.is_full = False
                inbox.gate.release(inbox)
                continue
            else:
                inbox.waiter = asyncio.Future(loop=loop)
                items = await inbox.waiter
            if not whole_lists:
                for item in items:
                    yield item
            elif items:
                yield items  # type: ignore[misc]
            del items  # now, while it is in the processor's cache
    except asyncio.CancelledError:
        with brief_interrupt():  # not around the loop, where it would cost something for each token
            raise
    finally:
        subscription.dispose()
        if context.tasks:
            await asyncio.wait(context.tasks)
    if inbox.error:
        raise inbox.error


def iterate(source: Observable[T]) -> AsyncGenerator[T, None]:
    """Iterate any observable. While the loop's body is busy, ssepipe's sources upstream stop reading."""
    return pull(mark_fallbacks(source), current_consumer())


def back_on_loop(source: Observable[T]) -> Observable[T]:
    """The same items on the subscriber's event loop, even if a stock operator has moved them to a thread."""

    def attach(receiver: Receiver[T], context: Context) -> abc.DisposableBase:
        loop, thread = asyncio.get_running_loop(), get_ident()

        def on_loop(call: Callable[..., None]) -> Callable[..., Any]:
            return lambda *args: call(*args) if get_ident() == thread else loop.call_soon_threadsafe(call, *args)

        observer = Observer(on_loop(receiver.on_next), on_loop(receiver.on_error), on_loop(receiver.on_completed))
        return connect(source, observer, attrs.evolve(context, scheduler=AsyncIOThreadSafeScheduler(loop)))

    return Batched(attach)


def current_consumer() -> object:
    return asyncio.current_task() if running_loop() else None
