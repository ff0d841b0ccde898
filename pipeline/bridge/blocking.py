"""The one bridge from blocking code: a shared event loop on a thread of its own."""

import asyncio
import concurrent.futures
import contextlib
import os
import threading
from collections.abc import AsyncGenerator, Awaitable, Iterator
from functools import cache
from typing import Any, TypeVar

from ssepipe.bridge import interrupts
from ssepipe.bridge.tracebacks import brief_interrupt
from ssepipe.operators.core.tasks import running_loop

T = TypeVar("T")
_END: Any = object()
_lock = threading.Lock()


@cache
def _start_loop(process: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="ssepipe-loop", daemon=True).start()
    return loop


def shared_loop() -> asyncio.AbstractEventLoop:
    with _lock:
        return _start_loop(os.getpid())  # a forked child inherits the loop, but not its thread


@brief_interrupt()
def wait(awaitable: Awaitable[T], *, timeout: float | None = None) -> T:
    """Block until `awaitable` is done. Works in scripts and inside a running loop, such as Jupyter's.

    Ctrl-C, or any exception from a signal handler, cancels the work and waits for its clean-up, so that sockets are
    closed and sinks flushed. So does `timeout`, in seconds, which then raises `TimeoutError`.
    """
    loop = shared_loop()
    if running_loop() is loop:
        raise RuntimeError("wait() was called from a callback of a blocking call: use await there")
    done: concurrent.futures.Future[asyncio.Future[T]] = concurrent.futures.Future()
    tasks: list[asyncio.Future[T]] = []

    async def run() -> T:
        async with asyncio.timeout(timeout):
            return await awaitable

    def start() -> None:
        tasks.append(loop.create_task(run()))
        tasks[0].add_done_callback(done.set_result)

    loop.call_soon_threadsafe(start)
    try:
        if not concurrent.futures.wait([done], 0.02).done:  # a wait for the next token is too short to set handlers for
            with interrupts.caught():
                while not concurrent.futures.wait([done], 0.1).done:  # timed, so that signal handlers get to run
                    pass
        task = done.result()
    except BaseException:
        loop.call_soon_threadsafe(lambda: tasks[0].cancel())
        done.result()
        raise
    return task.result()


def iterate_blocking(lists: AsyncGenerator[list[T], None]) -> Iterator[T]:
    try:
        while (items := wait(anext(lists, _END))) is not _END:
            yield from items
    finally:
        # Not waited for, since the garbage collector may get here on any thread. And not at once, so that
        # a `result()` straight after a `break` keeps the stream going, as it does with `async for`.
        asyncio.run_coroutine_threadsafe(_close_soon(lists), shared_loop())


def iterate_singly(items: AsyncGenerator[T, None]) -> Iterator[T]:
    """Like `iterate_blocking`, for items that do not come in lists."""

    async def lists() -> AsyncGenerator[list[T], None]:
        async with contextlib.aclosing(items):
            async for item in items:
                yield [item]

    return iterate_blocking(lists())


async def _close_soon(lists: AsyncGenerator[Any, None]) -> None:
    await asyncio.sleep(0.1)
    await lists.aclose()
