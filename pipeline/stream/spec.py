"""Where a stream comes from, and the composition of operators that follows from that."""

from typing import Any

import attrs
import reactivex
from reactivex import Observable

from ssepipe.operators.chunks import Chunk
from ssepipe.operators.core.stage import Operator, followed_by
from ssepipe.operators.decode import decode
from ssepipe.operators.frame import frame
from ssepipe.operators.protocol import registry
from ssepipe.operators.protocol.dialect import Dialect
from ssepipe.operators.reconnect_on_eof import reconnect_on_eof
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.limits import LIMITS, Limits
from ssepipe.operators.values.retry import Retry
from ssepipe.operators.values.status import Status
from ssepipe.stream.history import History


@attrs.frozen
class Live:
    """A request, sent by each subscription to `data`."""

    data: Observable[bytes]
    retry: Retry
    again: bool = False  # whether to ask anew if a store shows that an earlier run did not get the whole answer
    secrets: tuple[str, ...] = attrs.field(default=(), repr=False)  # kept out of error messages


@attrs.frozen
class Recorded:
    """Bytes that are read once, such as a capture's."""

    data: Observable[bytes]


@attrs.frozen
class Restored:
    """A stored stream, read again without any request."""

    history: History


@attrs.frozen
class Piped:
    """What comes out of a pipeline of the user's own."""

    items: Observable[Any]


@attrs.frozen(kw_only=True)
class StreamSpec:
    source: Live | Recorded | Restored | Piped
    dialect: Dialect = attrs.Factory(lambda: registry.stock(with_ids=False))
    info: StreamInfo = attrs.Factory(StreamInfo)
    limits: Limits = LIMITS

    @staticmethod
    def of_history(history: History, dialect: Dialect | str | None, limits: Limits) -> "StreamSpec":
        chosen = registry.named(dialect or history.info.dialect)
        assert chosen
        return StreamSpec(source=Restored(history), dialect=chosen, info=history.info, limits=limits)

    @property
    def repeatable(self) -> bool:
        """Whether reading it again gives the same answer, at no cost."""
        return self.dialect.durable if isinstance(self.source, Live | Piped) else True

    def is_settled_by(self, history: History) -> bool:
        """Whether the status that a store recorded stands, so that nothing is fetched."""
        if isinstance(self.source, Restored) or (history.info.processed and history.is_whole):
            return True
        again = isinstance(self.source, Live) and self.source.again
        if history.info.processed and history.count and not again:
            # Nothing more of it can be fetched, and an error from upstream could set off a fallback a second time.
            asks_again = isinstance(self.source, Live) and self.source.retry.ask_again
            if not asks_again and (self.dialect.resumes == "never" or history.info.dialect != self.dialect.name):
                return True
        return history.info.status in (Status.FAILED, Status.CANCELLED) and not (self.repeatable or again)

    def chunks(self, history: History | None, tap: Operator[bytes, bytes] | None) -> Observable[Chunk]:
        """The stored chunks and then the service's, to be deduped. `tap` gets each connection's bytes."""
        if history is None:
            return self._fetched(tap, resumed=False)
        if self.is_settled_by(history):
            rest: Observable[Chunk] = reactivex.throw(error) if (error := history.error) else reactivex.empty()
        else:
            rest = self._fetched(tap, resumed=True)
        return followed_by(history.frames().pipe(decode(limits=self.limits)), rest)

    def _fetched(self, tap: Operator[bytes, bytes] | None, *, resumed: bool) -> Observable[Chunk]:
        source, limits = self.source, self.limits
        assert isinstance(source, Live | Recorded)
        data = tap(source.data) if tap else source.data
        chunks = decode(limits=limits)(frame(limits=limits)(data))
        if isinstance(source, Recorded):
            return chunks
        retry = attrs.evolve(source.retry, ask_again=True) if resumed and source.again else source.retry
        reconnect: Operator[Chunk, Chunk] = reconnect_on_eof(retry=retry, limits=limits)
        return reconnect(chunks)
