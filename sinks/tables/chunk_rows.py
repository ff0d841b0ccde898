"""Log entries to rows of `chunks`, and back."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any

import msgspec

from ssepipe.operators.chunks import Chunk
from ssepipe.operators.chunks.log import Entry
from ssepipe.operators.core.frame import Joined
from ssepipe.sinks.base import Batch
from ssepipe.sinks.tables.schema import Columns, Row
from ssepipe.sinks.tables.values import LARGEST_INTEGER, storable, timestamp


class Logged(msgspec.Struct, gc=False):
    """All that a row needs of a chunk. Thousands wait to be written, and the garbage collector does not visit these."""

    cursor: int | None
    type: str
    payload: bytes
    event_id: str | None


def logged(chunks: list[Chunk]) -> list[Logged | Chunk]:
    """What `chunk_columns` can take in place of these chunks. One without JSON stays, since making that can fail."""
    rows: list[Logged | Chunk] = []
    for chunk in chunks:
        payload, kind = chunk.payload, chunk.type
        if type(payload) is Joined:
            rows += [Logged(frame.cursor, kind, frame.payload, None) for frame in payload.frames]
        else:
            rows.append(Logged(chunk.cursor, kind, payload, chunk.event_id) if payload else chunk)
    return rows


def chunk_rows(stream_id: str, entries: Sequence[Entry], fingerprint: str | None = None) -> list[Row]:
    """The rows of some entries of a log. `fingerprint` is that of the stream's `StreamInfo`."""
    return list(zip(*entry_columns(stream_id, entries, fingerprint), strict=True)) if entries else []


def entry_columns(stream_id: str, entries: Sequence[Entry], fingerprint: str | None) -> Columns:
    """The same cells, column by column. There must be at least one entry."""
    return _columns(stream_id, fingerprint, *zip(*entries, strict=True))


def chunk_columns(batch: Batch[Chunk]) -> Columns:
    """The same cells for chunks that have just arrived. This runs for every chunk, so it makes no entries."""
    chunks = batch.items
    return _columns(
        batch.stream.stream_id,
        batch.stream.fingerprint,
        range(batch.seq, batch.seq + len(chunks)),
        [chunk.cursor for chunk in chunks],
        [chunk.type for chunk in chunks],
        [(chunk.payload or chunk.to_json()).decode("utf-8", "replace") for chunk in chunks],
        batch.received_at,
        [chunk.event_id for chunk in chunks],
    )


def _columns(
    stream_id: str,
    fingerprint: str | None,
    seqs: Sequence[int],
    cursors: Sequence[int | None],
    types: Sequence[str],
    payloads: Sequence[str],
    times: Sequence[float],
    event_ids: Sequence[str | None],
) -> Columns:
    big_cursors: list[str | None] = [None] * len(seqs)
    if max(filter(None, cursors), default=0) > LARGEST_INTEGER:
        big_cursors = [str(cursor) if cursor and cursor > LARGEST_INTEGER else None for cursor in cursors]
        cursors = [None if big else cursor for cursor, big in zip(cursors, big_cursors, strict=True)]
    if any(storable(kind) != kind for kind in set(types)):
        types = list(map(storable, types))
    stamps: list[str] = []
    for at, together in groupby(times):  # the chunks of one read share their time
        stamps += [timestamp(at)] * len(list(together))
    if any(event_ids):
        event_ids = [event_id and storable(event_id) for event_id in event_ids]
    fingerprints: list[str | None] = [None] * len(seqs)
    if seqs and seqs[0] == 0:
        fingerprints[0] = fingerprint
    stream_ids = [storable(stream_id)] * len(seqs)
    return [stream_ids, seqs, cursors, types, payloads, stamps, big_cursors, event_ids, fingerprints]


def log_entries(rows: Iterable[Sequence[Any]]) -> list[Entry]:
    """The inverse of `chunk_rows`. A timestamp may be the text that was written, or an aware `datetime`."""
    return [
        Entry(seq, cursor if big_cursor is None else int(big_cursor), kind, payload, _seconds(at), event_id)
        for _, seq, cursor, kind, payload, at, big_cursor, event_id, _ in rows
    ]


def _seconds(instant: str | datetime) -> float:
    return (datetime.fromisoformat(instant) if isinstance(instant, str) else instant).timestamp()
