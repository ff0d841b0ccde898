"""Lets work that is paid for finish after a first Ctrl-C or SIGTERM. A second signal has its usual effect at once."""

import asyncio
import contextlib
import signal
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from types import FrameType
from typing import Any

# These modules' handlers only stop the program or the cell, so they can wait. A program's own handler cannot.
_STANDARD_HANDLERS = ("_signal", "asyncio.runners", "ipykernel.", "ssepipe.")
_TIME_TO_CANCEL = 1.0  # seconds for a handler's cancellation to arrive, perhaps from another thread

_listeners: dict[Callable[[], None], bool] = {}  # and whether each has been told
_postponed: list[int] = []


class _Handler:
    def __init__(self, previous: Any) -> None:
        self.previous = previous
        self.users = 0  # batches that overlap share one handler, and may end in any order
        self._has_waited = False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        untold = [listener for listener, told in list(_listeners.items()) if not told]
        for listener in untold:
            _listeners[listener] = True
            listener()
        if untold and not _postponed and _can_wait(self.previous):
            _postponed.append(number)
            self._has_waited = True
            return
        _postponed.clear()
        if callable(self.previous):
            self.previous(number, frame)
        elif self._has_waited:
            raise SystemExit(128 + number)  # unlike the default action, this lets `finally` blocks save the answers
        else:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)


def _can_wait(handler: Any) -> bool:
    function = getattr(handler, "func", handler)  # of a partial
    return not callable(handler) or str(getattr(function, "__module__", "")).startswith(_STANDARD_HANDLERS)


@contextlib.contextmanager
def caught() -> Iterator[None]:
    """Send signals to the listeners, on whichever thread those run. Only the main thread can arrange that."""
    handlers: dict[int, _Handler] = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if (current := signal.getsignal(number)) not in (None, signal.SIG_IGN):
                handlers[number] = handler = current if isinstance(current, _Handler) else _Handler(current)
                handler.users += 1
                signal.signal(number, handler)
    try:
        yield
    finally:
        for restored, handler in handlers.items():
            handler.users -= 1
            previous = handler.previous
            if not handler.users and signal.getsignal(restored) is handler:
                signal.signal(restored, previous)


@contextlib.asynccontextmanager
async def postponed(listener: Callable[[], None]) -> AsyncIterator[None]:
    """A first signal only calls `listener`, from the signal handler. It has its usual effect when the block ends."""
    with caught():
        _listeners[listener] = False
        try:
            yield
        finally:
            del _listeners[listener]
            if _postponed:
                await _deliver()


async def _deliver() -> None:
    try:
        while _postponed and _listeners:  # other batches are still finishing
            await asyncio.sleep(0.05)
    finally:
        if _postponed and not _listeners:
            signal.raise_signal(_postponed.pop())
    await asyncio.sleep(_TIME_TO_CANCEL)
