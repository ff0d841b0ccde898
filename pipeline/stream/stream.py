"""One answer on its way: an observable of chunks that runs once and keeps its `Result`."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from reactivex import Observable, Subject

from ssepipe import sinks
from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.core.notices import Notice
from ssepipe.operators.values.info import Ids, StreamInfo
from ssepipe.sinks.tables import CHUNKS, table_named
from ssepipe.sinks.targets import Target
from ssepipe.stream.pipe import Pipe
from ssepipe.stream.run import Run
from ssepipe.stream.sharing import SharedRun
from ssepipe.stream.spec import StreamSpec


class Stream(Pipe[Chunk]):
    """One answer's chunks. It starts with its first consumer, and closes its connection when the last one leaves.

    Clients and `replay` make streams. However many consumers it has, it sends its request once.
    """

    _shared: SharedRun

    def __init__(self, source: StreamSpec | SharedRun, *, keep_chunks: bool = False) -> None:
        self._shared = source if isinstance(source, SharedRun) else SharedRun(Run(source))
        super().__init__(self._shared.subscribe)
        if keep_chunks:
            self._shared.run.keep_chunks()

    @staticmethod
    def of_chunks(chunks: Observable[Chunk], *, keep_chunks: bool = False) -> "Stream":
        """A stream around a pipeline of your own."""
        return Stream((chunks if isinstance(chunks, Pipe) else Pipe.of(chunks))._share(), keep_chunks=keep_chunks)

    def __repr__(self) -> str:
        state = self.snapshot().status if self._shared.ended else "running" if self.started else "not started"
        return f"<Stream {self.info.stream_id}: {state}>"

    @property
    def info(self) -> StreamInfo:
        """What is known of it apart from its chunks."""
        return self.snapshot().info if self._shared.ended else self._shared.run.info

    @property
    def ids(self) -> Ids:
        """The service's ids, as soon as the response's headers have arrived."""
        return self.info.ids

    @property
    def started(self) -> bool:
        """Whether it has had a consumer."""
        return self._shared.task is not None

    @property
    def has_consumers(self) -> bool:
        """Whether anyone is subscribed to it, or waiting for its `Result`."""
        return self._shared.has_consumers

    def snapshot(self) -> Result:
        """The answer so far, without what was withdrawn. It may be ahead of the chunk that you are handling."""
        return self._shared.snapshot()

    @property
    def notices(self) -> Observable[Notice]:
        """Requests, responses and reconnects as they happen. Subscribing does not start the stream."""
        subject: Subject[Notice] = Subject()
        self._shared.watchers.append(subject.on_next)
        self._shared.when_done(lambda _: subject.on_completed())
        return subject

    def when_done(self, callback: Callable[[Result], None]) -> None:
        """Call back with the `Result` when the stream has stopped, however it did. Does not start it."""
        self._shared.when_done(lambda run: callback(run.snapshot()))

    def result(self, *, check: bool = True) -> Coroutine[Any, Any, Result]:
        """Wait for the `Result`. One that is not whole is raised as a `StreamError`, unless `check=False`."""
        return self.into(check=check)

    def into(self, *targets: Target, check: bool = True) -> Coroutine[Any, Any, Result]:
        """Like `result`, writing to sinks, paths or URLs. A sink's failure is raised whatever `check` is."""
        return self._shared.into(targets, check=check)

    def show(self, *targets: Target, check: bool = True) -> Coroutine[Any, Any, Result]:
        """Like `into`, with a live view in the notebook or on the terminal."""
        from ssepipe.sinks.live.notebook import in_kernel

        return self.into(sinks.Notebook() if in_kernel() else sinks.Terminal(), *targets, check=check)

    async def to_pandas(self, table: str = "results", *, check: bool = True) -> Any:
        """Wait for the `Result`, and return one of its tables as a pandas `DataFrame`."""
        return (await self._result_with(table, check)).to_pandas(table)

    async def to_polars(self, table: str = "results", *, check: bool = True) -> Any:
        """Wait for the `Result`, and return one of its tables as a Polars `DataFrame`."""
        return (await self._result_with(table, check)).to_polars(table)

    async def to_arrow(self, table: str = "results", *, check: bool = True) -> Any:
        """Wait for the `Result`, and return one of its tables as a `pyarrow.Table`."""
        return (await self._result_with(table, check)).to_arrow(table)

    async def _result_with(self, table: str, check: bool) -> Result:
        # A misspelt name is refused here, before the question is sent.
        if table_named(table) is CHUNKS and not self._shared.run.has_chunks:
            self._shared.run.keep_chunks()
        return await self.result(check=check)

    async def connected(self) -> Ids:
        """Send the request and wait for its headers. Chunks then wait for the next consumer."""
        shared = self._shared
        await shared.until_accepted()
        if shared.ended and shared.ended.failure and not self.info.taken:
            raise shared.ended.failure
        return self.ids

    async def aclose(self) -> None:
        """Close the connection and the sinks. The `Result` keeps what has arrived."""
        await self._shared.close()


def around_run(stream: Stream, before: Callable[[Run], Awaitable[None]], after: Callable[[Run], None]) -> None:
    """For clients: `before` is awaited when the stream starts, ahead of its sinks. `after` is called when it stops."""
    stream._shared.run.prepare = before
    stream._shared.when_done(after)
