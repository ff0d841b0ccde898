"""An observable that is also iterable, and stays so through `pipe`."""

import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from functools import partial
from typing import Any, TypeVar

from reactivex import Observable, abc

from ssepipe.bridge.blocking import iterate_blocking, wait
from ssepipe.bridge.inbox import iterate, pull
from ssepipe.operators.answer.result import Result
from ssepipe.operators.core.stage import Batched, connect
from ssepipe.sinks.targets import Target

T = TypeVar("T")


class Pipe(Batched[T]):
    @staticmethod
    def of(source: Observable[T]) -> "Pipe[T]":
        return Pipe(partial(connect, source))

    def pipe(self, *operators: Callable[[Any], Any]) -> Any:
        piped = super().pipe(*operators)
        return Pipe.of(piped) if type(piped) is Observable or _is_bare_stage(piped) else piped

    def run(self, scheduler: abc.SchedulerBase | None = None) -> T:
        """Block until the last item. Unlike Rx's own, this also works inside a running loop."""
        return super().run(scheduler) if scheduler else wait(self)

    def __aiter__(self) -> AsyncGenerator[T, None]:
        return iterate(self)

    def __iter__(self) -> Iterator[T]:
        # One trip to the loop's thread for each read, not for each item.
        lists: Any = pull(self, threading.current_thread(), whole_lists=True)
        return iterate_blocking(lists)

    def into(self, *targets: Target, check: bool = True) -> Coroutine[Any, Any, Result]:
        """Write a pipeline of chunks to sinks, and return its `Result`."""
        from ssepipe.stream.stream import Stream  # which is itself a Pipe

        chunks: Any = self
        return Stream.of_chunks(chunks).into(*targets, check=check)


def _is_bare_stage(piped: object) -> bool:
    return isinstance(piped, Batched) and not isinstance(piped, Pipe)
