"""What a store holds of a stream."""

from collections.abc import Awaitable, Callable
from itertools import groupby
from operator import attrgetter

import attrs
from reactivex import Observable

from ssepipe.bridge.source import Emit, produced_by
from ssepipe.operators.answer.citations.values import MARKS
from ssepipe.operators.chunks import UsageReported
from ssepipe.operators.core.context import Context
from ssepipe.operators.core.frame import Frame
from ssepipe.operators.core.notices import Done, Restoring
from ssepipe.operators.protocol.dialect import Dialect
from ssepipe.operators.protocol.endings import Ending
from ssepipe.operators.values.errors import Cancelled, Failed, Incomplete, SinkError, StreamError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.status import Outcome, Status
from ssepipe.sinks.base import Entry

PAGE = 2048  # entries
Read = Callable[[int, int], Awaitable[list[Entry]]]


@attrs.frozen
class History:
    info: StreamInfo  # as last written
    count: int  # entries in the log
    read: Read  # takes the first `seq` and a limit
    message_id: str | None = None  # of the answer, where the log that has it is not to be read

    @property
    def error(self) -> StreamError | None:
        return recorded_error(self.info.status, self.info.error, self.info.error_code)

    @property
    def is_whole(self) -> bool:
        return self.info.status is not None and self.info.status.whole

    def frames(self) -> Observable[Frame]:
        """The log, as the frames that it came from."""
        return produced_by(self._produce)

    async def _produce(self, emit: Emit[Frame], context: Context) -> None:
        seq = 0
        while seq < self.count:
            await context.gate.wait()
            entries = await self.read(seq, min(PAGE, self.count - seq))
            if not entries or (entries[0].seq, entries[-1].seq) != (seq, seq + len(entries) - 1):
                raise SinkError(f"the stored log has a gap after its first {seq} chunks")
            emit_entries(entries, emit, context)
            seq += len(entries)
        context.notify(Restoring(None))
        if self.is_whole:
            context.notify(Done())


def emit_entries(entries: list[Entry], emit: Emit[Frame], context: Context) -> None:
    for at, together in groupby(entries, attrgetter("received_at")):
        context.notify(Restoring(at))
        emit(list(map(_as_frame, together)))


def _as_frame(entry: Entry) -> Frame:
    raw_id = entry.event_id.encode() if entry.event_id else None
    return Frame(entry.payload.encode(), entry.cursor, entry.type, raw_id, number=entry.seq + 1)


def dialect_of_log(dialect: Dialect, info: StreamInfo) -> Dialect:
    """A processed log holds what came out of the operators, so only its store can say how the answer ended."""
    if not info.processed:
        return dialect

    def ending() -> Ending:
        recorded = Ending()
        recorded.outcome = Outcome(info.status) if info.status and info.status.whole else None
        return recorded

    return attrs.evolve(
        dialect,
        resumes="never",
        openers=(),
        ending=ending,
        starts_once=False,
        chunks=(*dialect.chunks, *MARKS, UsageReported),
        translator=None,
        operators=lambda info, limits: (),
    )


def recorded_error(status: str | None, error: str | None, error_code: str | None) -> StreamError | None:
    """The error that stopped a stream, as a store or a capture remembers it."""
    if error is None:
        return None
    kinds: dict[str | None, type[StreamError]] = {Status.FAILED: Failed, Status.CANCELLED: Cancelled}
    recorded = kinds.get(status, Incomplete)(error, code=error_code)
    recorded.restored = True
    return recorded
