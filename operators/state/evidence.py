"""What an answer's chunks prove about it. A withdrawal of everything starts anew."""

from collections import defaultdict

from ssepipe.operators.chunks import Chunk, Event, Restarted, TextDelta, Unknown
from ssepipe.operators.protocol.dialect import Dialect
from ssepipe.operators.state.beginning import Beginning
from ssepipe.operators.values.errors import (
    BeginningMissing,
    Cancelled,
    Failed,
    Incomplete,
    ProtocolError,
    StreamError,
)
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.status import Status

_ERRORS = {Status.FAILED: Failed, Status.CANCELLED: Cancelled, Status.INCOMPLETE: Incomplete}


class Evidence:
    __slots__ = (
        "_dialect", "_known", "_unknown_type", "beginning", "ending", "last_type", "repeats_passed", "types",
        "writing_id",
    )  # fmt: skip

    def __init__(self, dialect: Dialect, info: StreamInfo, *, trusted: bool) -> None:
        self.beginning = Beginning(dialect.openers, trusted=trusted, continues_message=info.message is not None)
        self.ending = dialect.ending()
        self.repeats_passed = False  # a pipeline without `dedupe_by_cursor` let a chunk through twice
        self.types: defaultdict[str, int] = defaultdict(int)  # of the chunks seen
        self.last_type = ""  # of the chunk that ended the answer, or else of the latest
        self._dialect = dialect
        self.writing_id: str | None = None  # of the text part that goes on, unless the answer is closing or over
        self._known = False
        self._unknown_type: str | None = None

    def see(self, chunks: list[Chunk]) -> int:
        """Returns how many of the chunks belong to the answer, which may be over before the last."""
        writing = self.writing_id
        for chunk in chunks:
            if type(chunk) is TextDelta and chunk.id == writing:
                continue
            writing = chunk.id if type(chunk) is TextDelta else None
            self._see(chunk)
            if self.ending.over:
                self.writing_id = None
                return next(at for at, each in enumerate(chunks, 1) if each is chunk)
        self.writing_id = None if self.ending.closing else writing
        return len(chunks)

    def _see(self, chunk: Chunk) -> None:
        self.beginning.see(chunk)
        if type(chunk) is Restarted:
            return
        if type(chunk) is Event or type(chunk) is Unknown:
            self._unknown_type = self._unknown_type or chunk.type
            if type(chunk) is Event:  # its translation comes later
                return
        else:
            self._known = True
            self.types[chunk.type] += 1
        ended = self.ending.outcome is not None
        self.ending.see(chunk)
        if not (ended and self.ending.outcome):
            self.last_type = chunk.type

    @property
    def is_foreign(self) -> bool:
        """Whether there were events, but none that the dialect knows."""
        return self._unknown_type is not None and not self._known

    def failure(self, after: int | None) -> StreamError | None:
        """Why the answer is not whole. None only if it has shown its beginning and a normal end."""
        outcome = self.ending.outcome
        if outcome is None and self.is_foreign:
            first = f"the first is {self._unknown_type!r:.40}"
            return ProtocolError(f"the {self._dialect.name} dialect knows none of the stream's events ({first})")
        if outcome is None:
            return Incomplete("the stream ended before the answer did")
        if not outcome.status.whole:
            return _ERRORS[outcome.status](outcome.reason, code=outcome.code)
        if after is not None:
            return BeginningMissing(f"the beginning is missing: the stream was attached after cursor {after}")
        if not self.beginning.shown:
            return Incomplete("the beginning is missing: the stream takes up in the middle of an answer")
        if self.repeats_passed:
            return Incomplete("the service repeated chunks: put dedupe_by_cursor() after decode()")
        return None
