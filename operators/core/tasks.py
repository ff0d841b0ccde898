"""Tasks that must get to their clean-up, even when `asyncio.run` cancels every task at once."""

import asyncio
from collections.abc import Callable, Collection, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def start_task(
    work: Callable[[], Coroutine[Any, Any, T]], if_cancelled: Callable[[], object] = bool
) -> asyncio.Task[T]:
    """A task that runs `work` even if it is cancelled before its first step, after calling `if_cancelled`."""
    loop, coroutine = asyncio.get_running_loop(), _run(work, if_cancelled)
    coroutine.send(None)  # into the `try`: a coroutine that has not begun cannot catch anything
    return loop.create_task(coroutine)


async def _run(work: Callable[[], Coroutine[Any, Any, T]], if_cancelled: Callable[[], object]) -> T:
    try:
        await asyncio.sleep(0)
    except asyncio.CancelledError:
        if_cancelled()
    return await work()


async def finish(tasks: Collection[asyncio.Future[Any]], if_cancelled: Callable[[], object] = bool) -> None:
    """Wait for all of them, however often the caller is cancelled. That is raised afterwards."""
    cancelled = None
    while pending := [task for task in tasks if not task.done()]:
        try:
            await asyncio.wait(pending)
        except asyncio.CancelledError as error:
            cancelled = error
            if_cancelled()
    if cancelled:
        raise cancelled
