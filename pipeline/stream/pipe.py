"""An observable that is also iterable, and stays so through `pipe`."""

import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from reactivex import Observable, abc

from ssepipe.bridge.blocking import iterate_blocking, wait
from ssepipe.bridge.inbox import back_on_loop, current_consumer, pull
from ssepipe.bridge.tracebacks import brief_interrupt
from ssepipe.operators.answer.result import Result
from ssepipe.operators.core.stage import Batched, connect
from ssepipe.operators.one_answer import mark_fallbacks
from ssepipe.sinks.targets import Target
from ssepipe.stream.piped_run import PipedRun
from ssepipe.stream.sharing import SharedRun
from ssepipe.stream.signatures import TypedPipe

T = TypeVar("T")


class Pipe(TypedPipe[T]):
    """An `Observable` that also works in `async for` and `for`, and has `into`. Piping one gives another."""

    _shared: SharedRun | None = None  # of the `Stream` that the pipeline starts from
    _may_change_answer = False  # whether it has a stock operator, such as `catch`

    @staticmethod
    def of(source: Observable[T]) -> "Pipe[T]":
        """Any observable as a `Pipe`."""
        pipe: Pipe[T] = Pipe(connect, source)
        pipe._may_change_answer = True
        return pipe

    if not TYPE_CHECKING:  # its overloads are in signatures.pyi

        def pipe(self, *operators: Callable[[Any], Any]) -> Any:
            """Apply operators, as Rx does."""
            piped = super().pipe(*operators)
            if type(piped) is Observable or (isinstance(piped, Batched) and not isinstance(piped, Pipe)):
                piped = Pipe.of(piped)
                piped._shared = self._shared
            return piped

    def run(self, scheduler: abc.SchedulerBase | None = None) -> T:
        """Block until the last item. Unlike Rx's own, this also works inside a running loop."""
        return super().run(scheduler) if scheduler else wait(self)

    def __await__(self) -> Generator[Any, None, T]:
        with brief_interrupt():
            return (yield from Observable.__await__(back_on_loop(self)))

    def __aiter__(self) -> AsyncGenerator[T, None]:
        return pull(self._for_iterating(), current_consumer())

    def __iter__(self) -> Iterator[T]:
        # One trip to the loop's thread for each read, not for each item.
        lists: Any = pull(self._for_iterating(), threading.current_thread(), whole_lists=True)
        return iterate_blocking(lists)

    def _for_iterating(self) -> Observable[T]:
        return mark_fallbacks(self) if self._may_change_answer else self

    def into(self, *targets: Target, check: bool = True) -> Coroutine[Any, Any, Result]:
        """Write a pipeline of chunks to sinks, and return its `Result`.

        The sinks get the chunks as they come out of the operators. If the pipeline starts from a client's stream,
        they get its key and labels too, and a rerun finds the stored answer.
        """
        return self._share().into(targets, check=check)

    def _share(self) -> SharedRun:
        upstream = self._shared
        shared = SharedRun(run := PipedRun(self, upstream.run if upstream else None))

        def settle_upstream(_: object) -> None:  # or its own `result()` would send the question
            if upstream and run.served_from_store and upstream.task is None:
                upstream.finish(run)

        shared.when_done(settle_upstream)
        return shared
