"""What stores already hold of a stream, fed through the same operators as live chunks."""

from collections.abc import Awaitable, Callable
from itertools import groupby
from operator import attrgetter

from reactivex import Observable

from ssepipe.bridge.source import Emit, produced_by
from ssepipe.operators.core.context import Flow
from ssepipe.operators.core.notices import Done, ReceivedAt
from ssepipe.operators.values.errors import Cancelled, Failed, Incomplete, SinkError, StreamError, UsageError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.status import Status
from ssepipe.sinks.base import Entry, Stored
from ssepipe.sinks.writing.writer import Delivery, name_of

_PAGE = 2048
Read = Callable[[int, int], Awaitable[list[Entry]]]


def history(stored: Stored, read: Read) -> Observable[bytes]:
    """The stored log, as the event stream that it came from."""

    async def produce(emit: Emit[bytes], flow: Flow) -> None:
        seq = 0
        while seq < stored.count:
            await flow.gate.wait()
            entries = await read(seq, min(_PAGE, stored.count - seq))
            if not entries or (entries[0].seq, entries[-1].seq) != (seq, seq + len(entries) - 1):
                raise SinkError(f"the stored log has a gap after its first {seq} chunks")
            for at, together in groupby(entries, attrgetter("received_at")):
                flow.notify(ReceivedAt(at))
                emit(["".join(map(_as_frame, together)).encode()])
            seq += len(entries)
        flow.notify(ReceivedAt(None))
        if stored.info.status and stored.info.status.whole:
            flow.notify(Done())

    return produced_by(produce)


def _as_frame(entry: Entry) -> str:
    head = "" if entry.cursor is None else f"id: {entry.cursor}\n"
    return head + "data: " + entry.payload.replace("\n", "\ndata: ") + "\n\n"


def recorded_error(status: str | None, error: str | None, error_code: str | None) -> StreamError | None:
    """The error that stopped a stream, as a store or a capture remembers it."""
    if error is None:
        return None
    kinds: dict[str | None, type[StreamError]] = {Status.FAILED: Failed, Status.CANCELLED: Cancelled}
    recorded = kinds.get(status, Incomplete)(error, code=error_code)
    recorded.retold = True
    return recorded


async def furthest_store(deliveries: list[Delivery], info: StreamInfo) -> Delivery | None:
    """The store to resume from. The others must hold a beginning of the same log."""
    for delivery in deliveries:
        if delivery.stored and delivery.stored.is_history and not _same_request(delivery.stored.info, info):
            cause = f"the sink {name_of(delivery.sink)} holds another request under this key: choose a new key"
            raise UsageError(cause)
    stores = [(d.stored, d) for d in deliveries if d.stored and d.is_store]
    if not stores:
        return None
    _, leader = max(stores, key=lambda pair: _reach(pair[0]))
    for stored, other in stores:
        for seq in range(0, 0 if other is leader else stored.count, _PAGE):
            limit = min(_PAGE, stored.count - seq)
            ours, theirs = await leader.read(seq, limit), await other.read(seq, limit)
            if [e.payload.split() for e in ours] != [e.payload.split() for e in theirs]:
                names = f"{name_of(leader.sink)} and {name_of(other.sink)}"
                raise UsageError(f"the sinks {names} hold different logs of this stream")
    return leader


def _same_request(stored: StreamInfo, wanted: StreamInfo) -> bool:
    if wanted.taken and stored.ids.thread_id not in (None, wanted.ids.thread_id):  # a kept answer, stored late
        return False
    return stored.dialect == wanted.dialect and stored.fingerprint in (None, wanted.fingerprint)


def _reach(stored: Stored) -> tuple[int, bool, bool, bool]:
    info = stored.info
    return stored.count, bool(info.status and info.status.whole), info.taken is True, info.taken is None
