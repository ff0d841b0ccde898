"""What a sink is."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, Literal, TypeVar

import attrs

from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.chunks.log import Entry, entries
from ssepipe.operators.values.info import StreamInfo

__all__ = ["Batch", "Busy", "Entry", "Sink", "Stored"]

T = TypeVar("T")


@attrs.frozen
class Batch(Generic[T]):
    """Consecutive items of one stream. It is empty when only `stream` has changed.

    Attributes:
        stream: What is known about the stream now.
        items: The items, of the kind that the sink `wants`.
        seq: The position of the first item in the stream, from 0.
        received_at: When each item arrived, in seconds since the epoch.
        snapshot: Returns the answer so far, which may be ahead of this batch. Call it on the event loop only.
    """

    stream: StreamInfo
    items: list[T] = attrs.field(repr=False)
    seq: int
    received_at: list[float] = attrs.field(repr=False)
    snapshot: Callable[[], Result] = attrs.field(repr=False)

    def __iter__(self) -> Iterator[T]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    def entries(self: "Batch[Chunk]") -> list[Entry]:
        """The chunks as lines of the log."""
        return entries(self.items, self.seq, self.received_at)


@attrs.frozen
class Stored:
    """What a sink already holds of a stream.

    Attributes:
        info: The stream's info, as last written.
        count: How many entries its log has.
    """

    info: StreamInfo
    count: int

    @property
    def is_history(self) -> bool:
        """False if it only notes a request that the service surely did not take."""
        return self.count > 0 or self.info.taken is not False


def is_store(sink: object) -> bool:
    """Whether streams resume from it."""
    return hasattr(sink, "read")


class Busy(Exception):
    """Raised by `open` while someone else writes the stream. `open` is then tried again until it succeeds."""


class Sink:
    """A destination. Subclassing is optional: any object with `write` will do.

    Each stream calls `open`, then `write` and `flush` in turns, then `close`; many streams may share one
    sink. Each method may be a coroutine. Plain methods run one at a time, on a thread of the sink's own.

    A sink that returns `Stored` from `open` is sent only what it lacks. If it also has a method
    `read(stream_id, seq, limit) -> list[Entry]`, streams resume from it.

    Attributes:
        wants: "log" for chunks as the service sent them, "answer" for chunks as consumers get them, with citations
            resolved, or "wire" for each connection's bytes and the notices about connections.
        linger: Seconds to wait for more items before writing. With 0, each item is written at once.
    """

    wants: Literal["log", "answer", "wire"] = "log"
    linger: float = 0.25

    def open(self, stream: StreamInfo) -> Any:
        """Called before any request is sent. Returns `Stored` or None."""

    def write(self, batch: Batch[Any]) -> Any:
        """Take the next items of one stream. While it is busy, the stream stops reading once its buffer is full."""
        raise NotImplementedError

    def flush(self) -> Any:
        """Make all that was written durable."""

    def close(self, result: Result) -> Any:
        """Called when the stream has stopped, however it did.

        If `result.info.status` is None, the result does not match what this sink holds (the sink failed, or
        the stream stopped while its history was being read): let go of the stream, and record nothing.
        """


Measure = Literal["reconnects", "time_to_first_token", "sink_lag"]


class Meter(Sink):
    """A sink that is also told how its streams and their other sinks are doing."""

    def measure(self, what: Measure, value: float, stream: StreamInfo, sink: object) -> None:
        """Called on the event loop. Times are in seconds, and `sink` is the one whose lag it is."""
