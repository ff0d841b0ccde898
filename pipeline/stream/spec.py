"""How to get a stream, and the composition of operators that follows from it."""

from typing import Any

import attrs
import reactivex
from reactivex import Observable

from ssepipe.operators import decode, dialects, frame, mend_characters, reconnect_on_eof
from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.core.stage import Operator, followed_by
from ssepipe.operators.dedupe_by_cursor import dedupe_from
from ssepipe.operators.dialects import Dialect
from ssepipe.operators.join_deltas import join_deltas
from ssepipe.operators.state.progress import Position
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.limits import LIMITS, Limits
from ssepipe.operators.values.retry import Retry
from ssepipe.operators.values.status import Status
from ssepipe.sinks.base import Entry, Stored
from ssepipe.stream.resume import Read, history, recorded_error


@attrs.frozen(kw_only=True)
class Recipe:
    source: Observable[Any]  # of bytes; without a dialect, of chunks that need no more work
    dialect: Dialect | None
    info: StreamInfo
    retry: Retry | None = None  # None: the source is read once
    limits: Limits = LIMITS
    # Whether to ask anew if a store shows that an earlier run did not get the whole answer.
    again: bool = False
    secrets: tuple[str, ...] = attrs.field(default=(), repr=False)  # kept out of error messages

    @property
    def durable(self) -> bool:
        """Whether a finished answer can be fetched again."""
        return self.dialect is not None and self.dialect.durable

    @staticmethod
    def of_log(stored: Stored, read: Read, dialect: Dialect | str | None, limits: Limits) -> "Recipe":
        """A stored stream, to be told again without any request."""
        info = stored.info
        source = history(stored, read)
        if error := recorded_error(info.status, info.error, info.error_code):
            source = followed_by(source, reactivex.throw(error))
        unfinished = attrs.evolve(info, status=None, error=None, error_code=None)
        return Recipe(source=source, dialect=dialects.named(dialect or info.dialect), info=unfinished, limits=limits)

    def retelling(self, result: Result) -> "Recipe":
        """This stream once more, from the log that its `Result` kept."""
        log = result.log or []

        async def read(seq: int, limit: int) -> list[Entry]:
            return log[seq : seq + limit]

        return Recipe.of_log(Stored(result.info, len(log)), read, self.dialect, self.limits)

    def position(self, info: StreamInfo) -> Position:
        position = Position(self.dialect, after=info.after, ids=info.ids, limits=self.limits)
        position.ids_before_asking, position.accepted = self.info.ids, info.taken is True
        return position

    def log(
        self,
        position: Position,
        earlier: tuple[StreamInfo, Observable[bytes]] | None,
        see_bytes: Operator[bytes, bytes],
    ) -> Observable[Chunk]:
        """The service's chunks, each once. `earlier` is what a store holds of an earlier run."""
        if self.dialect is None:
            return self.source
        limits = self.limits
        to_chunks: Operator[bytes, Chunk] = reactivex.compose(
            see_bytes, frame(limits=limits), join_deltas(limits.json_depth), decode(self.dialect, limits=limits)
        )
        chunks = to_chunks(self.source)
        if self.retry:
            retry = attrs.evolve(self.retry, ask_again=True) if earlier and self.again else self.retry
            chunks = chunks.pipe(reconnect_on_eof(retry=retry, limits=limits, sent_before=bool(earlier)))
        if earlier:
            info, stored_bytes = earlier
            final = info.status in (Status.FAILED, Status.CANCELLED) and not (self.durable or self.again)
            if final and (error := recorded_error(info.status, info.error, info.error_code)):
                chunks = reactivex.throw(error)
            chunks = followed_by(to_chunks(stored_bytes), chunks)
        return chunks.pipe(dedupe_from(lambda: position))

    def answer(self, log: Observable[Chunk], info: StreamInfo) -> Observable[Chunk]:
        """The chunks as consumers get them."""
        extra = self.dialect.operators(info, self.limits) if self.dialect else ()
        answer: Observable[Chunk] = log.pipe(mend_characters(), *extra)
        return answer
