"""Compares what a stream's sinks hold under its key with the stream, and picks the history to resume from."""

from ssepipe.operators.values.errors import UsageError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.sinks.base import Stored
from ssepipe.sinks.writing.writer import Writer, name_of
from ssepipe.stream.history import PAGE, History


def conflict(
    stored: Stored | History | None, info: StreamInfo, *, late: bool = False, repeatable: bool = False
) -> str | None:
    """Why a sink that holds `stored` cannot take this stream. `late` says that the stream cannot resume from it."""
    if stored is None or not (stored.count or stored.info.taken is not False):
        return None
    held = stored.info
    # A processed log may end with a fallback's answer, from another service.
    if held.fingerprint not in (None, info.fingerprint) or not (held.processed or held.dialect == info.dialect):
        return "holds another request under this key: choose a new key"
    if late and held.started_at != info.started_at and not repeatable:
        return "holds an earlier answer under this key, and was added too late to resume it"
    if late and stored.count and held.processed != info.processed:
        return "holds this stream with other operators applied: choose a new key"
    return None


async def furthest_history(writers: tuple[Writer, ...]) -> History | None:
    """The store to resume from. The others must hold a beginning of the same log."""
    stores = [(writer.stored, writer) for writer in writers if writer.stored and writer.is_store]
    if not stores:
        return None
    furthest, leader = max(stores, key=lambda pair: _reach(pair[0]))
    for stored, other in stores:
        for seq in range(0, 0 if other is leader else stored.count, PAGE):
            limit = min(PAGE, stored.count - seq)
            ours, theirs = await leader.read(seq, limit), await other.read(seq, limit)
            if [e.payload.split() for e in ours] != [e.payload.split() for e in theirs]:
                names = f"{name_of(leader.sink)} and {name_of(other.sink)}"
                raise UsageError(f"the sinks {names} hold different logs of this stream")
    return History(furthest.info, furthest.count, leader.read) if furthest.is_history else None


def _reach(stored: Stored) -> tuple[int, bool, bool, bool]:
    info = stored.info
    return stored.count, bool(info.status and info.status.whole), info.taken is True, info.taken is None
