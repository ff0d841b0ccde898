"""An async step for each item."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Generic, TypeVar

import attrs
from reactivex import Observable, abc

from ssepipe.operators.chunks import Chunk
from ssepipe.operators.core.context import Context
from ssepipe.operators.core.gate import Gate
from ssepipe.operators.core.stage import Operator, Receiver, connect, operator
from ssepipe.operators.core.tasks import running_loop
from ssepipe.operators.values.errors import Incomplete, UsageError

A = TypeVar("A")
B = TypeVar("B")
_MOST_WAITING = 64  # items; the read that passes this number is the last until they are done
_running: set[asyncio.Task[None]] = set()  # the loop holds its tasks only weakly


class _Mapper(abc.DisposableBase, Generic[A, B]):
    def __init__(
        self, step: Callable[[A], Awaitable[B]], source: Observable[A], receiver: Receiver[B], context: Context
    ) -> None:
        self._step, self._receiver, self._context = step, receiver, context
        self._gate = Gate()
        self._gate.consumer = context.gate.consumer
        self._waiting: deque[A] = deque()
        self._ended = self._disposed = False
        self._error: Exception | None = None
        self._last: object = None
        self._completing: AbstractContextManager[None] = nullcontext()
        self._task: asyncio.Task[None] | None = None
        self._loop = running_loop()
        self._upstream: abc.DisposableBase | None = None
        self._upstream = connect(source, self, attrs.evolve(context, gate=self._gate))
        if self._disposed:
            self._upstream.dispose()

    def on_next(self, items: list[A]) -> None:
        self._waiting += items
        self._last = items[-1]
        self._wake()

    def on_error(self, error: Exception) -> None:
        self._error = error
        self.on_completed()

    def on_completed(self) -> None:
        if isinstance(self._last, Chunk) and (origin := self._last.origin) and origin.progress.completing:
            self._completing = origin.progress.telling_completion()  # it is still the source's own when passed on
        self._ended = True
        self._wake()

    def dispose(self) -> None:
        self._disposed = True
        if self._upstream:
            self._upstream.dispose()
        if (task := self._task) and not task.get_loop().is_closed():
            task.get_loop().call_soon_threadsafe(task.cancel)

    def _wake(self) -> None:
        here = running_loop()
        self._loop = loop = self._loop or here
        if self._disposed:
            return
        if loop is None:
            self.dispose()
            self._receiver.on_error(UsageError("map_async() needs a running event loop, or one of ssepipe's sources"))
        elif loop is not here:  # a stock operator has moved to a thread
            loop.call_soon_threadsafe(self._wake)
        else:
            if len(self._waiting) >= _MOST_WAITING:
                self._gate.hold(self)
            if self._task is None:
                self._task = loop.create_task(self._work())
                for tasks in (_running, self._context.tasks):
                    tasks.add(self._task)
                    self._task.add_done_callback(tasks.discard)

    async def _work(self) -> None:
        try:
            while self._waiting and not self._disposed:
                await self._context.gate.wait()
                result = await self._step(self._waiting.popleft())
                if not self._disposed:
                    self._receiver.on_next([result])
        except Exception as error:
            self._fail(error)
        except asyncio.CancelledError:  # by `dispose`, or else by whoever cancelled what the step awaited
            self._fail(Incomplete("the step of map_async() was cancelled", code="stopped"))
        self._task = None
        if self._disposed:
            return
        if not self._ended or self._waiting:  # in this order, since a thread may add a last item and then end
            self._gate.release(self)
            return
        self.dispose()
        with self._completing:
            self._receiver.on_error(self._error) if self._error else self._receiver.on_completed()

    def _fail(self, error: Exception) -> None:
        self._error, self._ended = error, True
        self._waiting.clear()


def map_async(step: Callable[[A], Awaitable[B]]) -> Operator[A, B]:
    """Emit `await step(item)` for each item, one at a time and in order.

    A slow step pauses the source. If the source fails, the items that came before are done first, and then the
    error follows. An exception from `step` ends the stream, and leaving the stream cancels the step in progress.
    """
    return operator(_Mapper, step)
