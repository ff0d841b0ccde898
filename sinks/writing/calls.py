"""Calls a sink's methods, whether they block or not."""

import asyncio
import contextlib
import inspect
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any

from ssepipe.operators.chunks import Chunk
from ssepipe.operators.core.tasks import finish
from ssepipe.sinks.base import Batch, Sink
from ssepipe.sinks.forks import in_each_child

CANCELLED_CLOSE_WAIT = 1.0  # seconds
_lock = threading.Lock()
_threads: dict[int, ThreadPoolExecutor] = {}
_users: Counter[int] = Counter()


@in_each_child
def _forget_threads() -> None:
    global _lock
    _lock = threading.Lock()
    _threads.clear()
    _users.clear()


class OpenedAnyway(asyncio.CancelledError):
    """`open` was cancelled, but went through. The argument is what it returned."""


def _takes_arguments(method: Callable[..., Any]) -> bool:
    function = getattr(method, "__func__", None)
    return _takes_more_than_self(function) if function else bool(inspect.signature(method).parameters)


@lru_cache  # a signature takes longer to read than a short stream's rows to write
def _takes_more_than_self(function: Callable[..., Any]) -> bool:
    return bool(inspect.signature(partial(function, None)).parameters)


def _call_blocking(method: Callable[..., Any], arguments: tuple[object, ...]) -> Any:
    try:
        return method(*arguments)
    except StopIteration as error:  # a future cannot carry it, and would never be done
        raise RuntimeError("StopIteration") from error


class Caller:
    """One user's handle on a sink. All users of a sink share one thread, which ends with the last of them."""

    def __init__(self, sink: object) -> None:
        self._sink = sink
        with _lock:
            _users[id(sink)] += 1
            if id(sink) not in _threads:
                _threads[id(sink)] = ThreadPoolExecutor(1, "ssepipe-sink")  # started on first use
            self._thread = _threads[id(sink)]

    async def call(self, name: str, *arguments: object) -> Any:
        method = getattr(self._sink, name, None)
        if method is None or getattr(method, "__func__", None) in (Sink.open, Sink.flush, Sink.close):
            return None
        if name in ("open", "close") and not _takes_arguments(method):
            arguments = ()
        if inspect.iscoroutinefunction(method):
            return await method(*arguments)
        running = asyncio.get_running_loop().run_in_executor(self._thread, _call_blocking, method, arguments)
        try:
            outcome = await (asyncio.shield(running) if name in ("open", "close") else running)
        except asyncio.CancelledError:
            if name == "close":
                await asyncio.wait([running], timeout=CANCELLED_CLOSE_WAIT)
            elif name == "open":  # the thread cannot be stopped, and what it opens must be closed
                with contextlib.suppress(asyncio.CancelledError):
                    await finish([running])
                if not running.exception():
                    raise OpenedAnyway(running.result()) from None
            raise
        return await outcome if inspect.isawaitable(outcome) else outcome

    def release(self) -> None:
        with _lock:
            if _threads.get(id(self._sink)) is not self._thread:  # it is the parent process's
                return
            _users[id(self._sink)] -= 1
            if not _users[id(self._sink)]:
                del _users[id(self._sink)]
                _threads.pop(id(self._sink)).shutdown(wait=False)


class EachChunk(Sink):
    """A plain function as a sink. Like an Rx subscriber, it is called on the event loop with each chunk."""

    wants = "answer"
    linger = 0

    def __init__(self, function: Callable[[Chunk], object]) -> None:
        self._function = function
        self.name = getattr(function, "__qualname__", type(function).__name__)

    async def write(self, batch: Batch[Chunk]) -> None:
        for chunk in batch:
            if (outcome := self._function(chunk)) is not None and inspect.isawaitable(outcome):
                await outcome
