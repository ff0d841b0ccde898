"""All the sinks of one stream. Whenever one is added, it gets the stream from its first chunk."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.chunks.log import Entry, entries
from ssepipe.operators.core.tasks import finish, start_task
from ssepipe.operators.values.errors import StreamError, UsageError
from ssepipe.sinks.base import Measure, Meter
from ssepipe.sinks.writing.writer import State, Writer, Written, name_of
from ssepipe.stream.resume import conflict

# With `keep_chunks`: each read's chunks and their time, for sinks and subscribers that come late.
Kept = dict[str, list[tuple[list[Chunk], float]]]


class SinkGroup:
    __slots__ = ("_opening", "abandoned", "kept", "meters", "writers")

    def __init__(self, kept: Kept | None = None) -> None:
        self.writers: tuple[Writer, ...] = ()
        self.meters: tuple[Writer, ...] = ()  # of the sinks that keep metrics
        self.kept = kept
        self.abandoned = asyncio.Event()  # the stream's consumers have left, so no sink may hold it up for long
        self._opening: tuple[asyncio.Task[None], ...] = ()

    def wants(self, wanted: str) -> bool:
        return any(writer.wants == wanted for writer in self.writers)

    def takes_joined(self) -> bool:
        return not self.kept and all(writer.slim and writer.wants == "log" for writer in self.writers)

    def kept_log(self) -> list[Entry] | None:
        if self.kept is None:
            return None
        reads = self.kept["log"]
        return entries([c for chunks, _ in reads for c in chunks], 0, [at for chunks, at in reads for _ in chunks])

    def add(self, sinks: list[Any], stream: Written) -> tuple[Writer, ...]:
        added = tuple(Writer(sink, stream) for sink in sinks)
        self.writers += added
        self.meters += tuple(writer for writer in added if isinstance(writer.sink, Meter))
        for writer in added:
            for chunks, at in self.kept.get(writer.wants, ()) if self.kept else ():
                writer.put(chunks, at)
        return added

    def put(self, wanted: str, items: list[Any], at: float) -> None:
        for writer in self.writers:
            if writer.wants == wanted:
                writer.put(items, at)
        if self.kept and wanted in self.kept:
            self.kept[wanted].append((items, at))

    def measure(self, what: Measure, value: float, sink: object = None) -> None:
        for writer in self.meters:
            if writer.sink is not sink:
                writer.sink.measure(what, value, writer.stream.info, sink)

    async def open(self, stopping: Callable[[], bool], *, stores_only: bool = False) -> None:
        """Open the sinks that came before the request, and those that are added meanwhile."""

        def waiting() -> list[Writer]:
            return [w for w in self.writers if w.state is State.UNOPENED and (w.is_store or not stores_only)]

        while waiting() and not stopping():
            await min(waiting(), key=_opening_order).open(stopping)
        for writer in self.writers:
            if reason := conflict(writer.stored, writer.stream.info):
                raise UsageError(f"the sink {name_of(writer.sink)} {reason}")

    def open_late(self, writers: tuple[Writer, ...], *, repeatable: bool) -> None:
        """For sinks that the stream can no longer resume from. They may hold only a beginning of what it delivers."""

        async def open_each() -> None:
            for writer in sorted(writers, key=_opening_order):
                with self._hurried_by_cancelling():
                    await writer.open(self.abandoned.is_set)
                if writer.state is State.UNOPENED and writer.wants != "answer":
                    writer.fail(StreamError("the stream was closed before the sink could be opened"))
                if reason := conflict(writer.stored, writer.stream.info, late=True, repeatable=repeatable):
                    writer.fail(UsageError(f"it {reason}"))
                writer.flush_now()

        self._opening += (start_task(open_each, self.abandoned.set),)

    async def reopen_stores(self, snapshot: Result) -> None:
        """Close them, so that `open` asks them about a stream that has been renamed."""
        for writer in [writer for writer in self.writers if writer.state is State.OPEN]:
            await writer.close(snapshot, record=False)
            writer.state = State.UNOPENED

    async def close(self, result: Result, may_record: Callable[[Writer], bool]) -> None:
        """Drain and close each sink. Cancelling only hurries it, since a sink that stays open keeps its lock."""
        writers, self.writers, opening, self._opening = self.writers, (), self._opening, ()
        with self._hurried_by_cancelling():
            await finish(opening, self.abandoned.set)
        for writer in writers:
            writer.flush_items()
        for writer in writers:
            while writer.is_writing:
                with self._hurried_by_cancelling():
                    await writer.drain(self.abandoned)
            with self._hurried_by_cancelling():
                await writer.close(result, record=may_record(writer))
            writer.release()
        self.meters = ()

    @contextlib.contextmanager
    def _hurried_by_cancelling(self) -> Any:
        try:
            yield
        except asyncio.CancelledError:
            self.abandoned.set()


def _opening_order(writer: Writer) -> tuple[bool, str]:
    """Stores lock the stream. Taking them first, and by name, keeps two processes from waiting for each other."""
    return not writer.is_store, name_of(writer.sink) if writer.is_store else ""
