"""Reads stores. Nothing here creates or changes one."""

import asyncio

import attrs

from ssepipe.archive.opening import naming, store_for
from ssepipe.bridge.blocking import wait
from ssepipe.operators.answer.result import Result
from ssepipe.operators.dialects import Dialect
from ssepipe.operators.protocol import registry
from ssepipe.operators.values import json_text
from ssepipe.operators.values.errors import SinkError, UsageError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.limits import LIMITS, Limits
from ssepipe.sinks.base import Entry, Stored
from ssepipe.sinks.tables import log_entries, storable
from ssepipe.sinks.targets import Target
from ssepipe.stream.history import History
from ssepipe.stream.spec import StreamSpec
from ssepipe.stream.stream import Stream

_SAMPLE = 2048  # chunks


def stored(target: Target) -> list[StreamInfo]:
    """The streams in a store, oldest first. `status` is None for one that is running, or whose process died."""
    with naming(store := store_for(target)), store.reading() as connection:
        return sorted(connection.streams(), key=lambda info: (info.started_at or 0, info.stream_id))


def load(
    target: Target,
    stream_id: str,
    *,
    dialect: Dialect | str | None = None,
    keep_chunks: bool = False,
    limits: Limits = LIMITS,
) -> Result:
    """A stored stream's `Result`, whole or not, rebuilt from its log. A dialect of your own goes in `dialect`."""
    store, name = store_for(target), storable(str(stream_id))
    with naming(store), store.reading() as connection:
        if (found := connection.find(name)) is None:
            raise UsageError(f"{store.name} holds no stream {stream_id!r}")

        if not (dialect or found.info.dialect):
            found = _recognised(found, log_entries(connection.chunks(name, 0, _SAMPLE)))

        async def read(seq: int, limit: int) -> list[Entry]:
            try:
                return log_entries(await asyncio.to_thread(connection.chunks, name, seq, limit))
            except SinkError:
                raise
            except Exception as error:  # must not pass for a fault of the stream's
                raise SinkError(f"the log could not be read ({type(error).__name__})") from error

        return wait(
            Stream(
                StreamSpec.of_history(History(found.info, found.count, read), dialect, limits), keep_chunks=keep_chunks
            ).result(check=False)
        )


def _recognised(found: Stored, sample: list[Entry]) -> Stored:
    """For a log that was copied without what its store knew of the stream."""
    chunks = [json_text.parse(entry.payload.encode()) for entry in sample]
    with_ids = any(entry.cursor is not None or entry.event_id for entry in sample)
    dialect = registry.recognise({}, [c for c in chunks if isinstance(c, dict)]) or registry.stock(with_ids=with_ids)
    return Stored(attrs.evolve(found.info, dialect=dialect.name), found.count)
