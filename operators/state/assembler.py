"""Joins the fold of an answer's chunks to what is known of its stream."""

import copy
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from operator import attrgetter

import attrs

from ssepipe.operators.answer.citations.values import Cited
from ssepipe.operators.answer.fold import Fold
from ssepipe.operators.answer.message.parts import GrowingText
from ssepipe.operators.answer.result import Result
from ssepipe.operators.answer.timeline import Timeline
from ssepipe.operators.chunks import Chunk, Event, Origin, Restarted, TextDelta
from ssepipe.operators.chunks.log import Entry
from ssepipe.operators.protocol import registry
from ssepipe.operators.protocol.dialect import Dialect
from ssepipe.operators.state.failures import as_stream_error, attach
from ssepipe.operators.state.progress import Progress
from ssepipe.operators.values.errors import Cancelled, Failed, Incomplete, StreamError, UsageError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.status import Status

_MOST_PIECES = 1024


class Assembler:
    """Feed it chunks, and take a `snapshot()` at any time: it holds only what has not been withdrawn.

    Chunks bring the ids and the dialect of their answer, and one of another answer withdraws all before it.
    `dialect` and `info` are for chunks that you made yourself.
    """

    __slots__ = (
        "__dict__", "__weakref__",
        "_ended_at", "_fold", "_in_step", "_own", "_pieces", "_renamed", "_timeline", "_types", "_writing",
        "_writing_id", "origin", "rename",
    )  # fmt: skip

    def __init__(self, dialect: Dialect | str | None = None, info: StreamInfo | None = None) -> None:
        own = Progress(registry.named(dialect) or registry.stock(with_ids=False), info)
        own.evidence.beginning.trusted = True
        if info and info.dialect and not dialect:  # its name stands, though it is not looked up
            own.info = info
        self._begin(Origin(own), own=own, in_step=None)

    def _begin(self, origin: Origin, *, own: Progress | None, in_step: Progress | None) -> None:
        self.origin = origin  # of the answer in hand
        self._own, self._in_step = own, in_step
        self.rename: Callable[[StreamInfo], StreamInfo] | None = None  # for one that is stored under another name
        self._renamed: StreamInfo | None = None
        self._timeline = Timeline()
        self._fold: Fold | None = None  # made for the first chunk
        # The text part that the latest chunk extended. A delta that goes on with it needs only appending.
        self._writing_id: str | None = None
        self._writing = GrowingText()
        self._pieces = self._writing.pieces
        self._types: defaultdict[str, int] = defaultdict(int)
        self._ended_at: float | None = None

    @classmethod
    def following(cls, origin: Origin, *, in_step: bool) -> "Assembler":
        """For a stream that is known before its first chunk. `in_step` promises that it will be fed to the end."""
        assembler = cls.__new__(cls)
        assembler._begin(origin, own=None, in_step=origin.progress if in_step else None)
        return assembler

    @property
    def info(self) -> StreamInfo:
        """What is known of the answer apart from its chunks."""
        info = self.origin.info
        if self.rename is None:
            return info
        if self._renamed != (renamed := self.rename(info)):  # else the same object, which spares stores a write
            self._renamed = renamed
        return self._renamed or renamed

    @property
    def fold(self) -> Fold:
        """The fold of the answer in hand. A withdrawal of everything starts another."""
        self._fold = self._fold or self._new_fold()
        return self._fold

    def feed(self, chunks: Iterable[Chunk]) -> None:
        """Add chunks, in their order."""
        origin, writing_id, pieces = self.origin, self._writing_id, self._pieces
        for chunk in chunks:
            if (
                type(chunk) is TextDelta
                and chunk.id == writing_id
                and chunk.origin is origin
                and chunk.provider_metadata is None
            ):
                pieces.append(chunk.delta)
            elif type(chunk) is Cited and self._fold and chunk.origin is origin:  # the next most common
                self._types[Cited.type] += 1
                self._fold.add(chunk)
            else:
                self._add(chunk)
                origin, writing_id, pieces = self.origin, self._writing_id, self._pieces
        if self._fold:
            self._ended_at = origin.stored_at or origin.progress.received_at
            if len(pieces) > _MOST_PIECES:
                self._writing.compact()

    def _add(self, chunk: Chunk) -> None:
        self._writing_id = None
        if type(chunk) is Event:
            raise UsageError("an Event is not a chunk yet: put translate() first")
        if (origin := chunk.origin) and origin is not self.origin:
            if origin.progress is not self.origin.progress:
                self._withdraw()
            self.origin = origin
        if self._own and self.origin.progress is self._own:
            self._own.received_at = time.time()
            self._own.withdraw() if type(chunk) is Restarted else self._own.weigh([chunk])
        self._timeline.now = self.origin.stored_at or self.origin.progress.received_at
        if type(chunk) is Restarted:
            self._withdraw()
        self._types[chunk.type] += 1
        (fold := self._fold or self.fold).add(chunk)
        if type(chunk) is TextDelta and chunk.delta:
            self._writing = fold.reducer.open_part("text", chunk.id).text
            self._writing_id, self._pieces = chunk.id, self._writing.pieces

    def _withdraw(self) -> None:
        self._timeline.finish_all()
        self._fold, self._types = None, defaultdict(int)

    def _new_fold(self) -> Fold:
        dialect = self.origin.progress.dialect
        return Fold(self.origin.info, dialect.details(self._timeline), retires_ids=dialect.retires_ids)

    @property
    def has_the_end(self) -> bool:
        """Whether the chunks went on to their source's end, rather than an operator such as `take` cutting them."""
        progress = self.origin.progress
        last = progress.evidence.last_type
        return progress is self._in_step or progress.completing or self._types[last] >= progress.evidence.types[last]

    def see_completion(self) -> None:
        """Call it as the chunks complete, if `conclude` comes later: only now can it tell who completed them."""
        if self.origin.progress.completing:
            self._in_step = self.origin.progress

    def is_whole(self, progress: Progress) -> bool:
        """Whether it holds all of the answer that `progress` belongs to."""
        return self.origin.progress is progress and self._failure() is None

    def snapshot(self) -> Result:
        """The answer so far. Its status is `incomplete` until the end has arrived."""
        failure = self._failure()
        return self._result(failure.status if failure else self._whole_status(), self.info)

    def conclude(self, error: Exception | None, log: list[Entry] | None = None) -> tuple[Result, StreamError | None]:
        """The final `Result`, and the error to raise if it is not whole. `error` is what stopped the chunks."""
        origin = error.origin if isinstance(error, StreamError) else None
        if origin and (self._fold is None or origin.progress is self.origin.progress):
            self.origin = origin
        progress, info = self.origin.progress, self.info
        if (failure := self._final_failure(error or progress.error)) is None:
            status = self._whole_status()
            return self._result(status, attrs.evolve(info, status=status), log), None
        mask = self.origin.mask_error
        failure.cause, failure.code = mask(failure.cause), failure.code and mask(failure.code)
        failure.args, failure.origin = (failure.cause,), self.origin
        failure.request_id = failure.request_id or progress.refused_request_id or info.ids.request_id
        ids = attrs.evolve(info.ids, request_id=info.ids.request_id or progress.refused_request_id)
        info = attrs.evolve(info, ids=ids, status=failure.status, error=str(failure), error_code=failure.code)
        return attach(failure, self._result(failure.status, info, log)), failure

    def _final_failure(self, error: Exception | None) -> StreamError | None:
        failure = self._failure()
        # The service's own word says more than the cut that followed it.
        if error is None or (isinstance(error, Incomplete) and isinstance(failure, Failed | Cancelled)):
            return failure
        if isinstance(error, StreamError):
            return copy.copy(error) if error.partial else error  # others may hold that one
        return as_stream_error(error)

    def _failure(self) -> StreamError | None:
        if (failure := self.origin.progress.failure()) or self.has_the_end:
            return failure
        return Incomplete("the chunks stopped before the answer did, as after take()")

    def _whole_status(self) -> Status:
        outcome = self.origin.progress.ending.outcome
        assert outcome
        return outcome.status

    def _result(self, status: Status, info: StreamInfo, log: list[Entry] | None = None) -> Result:
        progress = self.origin.progress
        waits = [attrs.evolve(wait, label=self.origin.mask_error(wait.label)) for wait in progress.waits]
        spans = sorted([*waits, *self._timeline.spans], key=attrgetter("start"))
        reason = {"finish_reason": progress.ending.finish_reason} if progress.ending.finish_reason else {}
        fold = self._fold or self._new_fold()
        return fold.result(status=status, info=info, log=log, ended_at=self._ended_at, timeline=spans, **reason)
