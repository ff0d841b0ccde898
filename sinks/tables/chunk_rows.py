"""Log entries to rows of `chunks`, and back."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any

from ssepipe.operators.chunks import Chunk
from ssepipe.operators.chunks.log import Entry
from ssepipe.sinks.tables.schema import Columns, Row
from ssepipe.sinks.tables.values import LARGEST_INTEGER, storable, timestamp


def chunk_rows(stream_id: str, entries: Sequence[Entry]) -> list[Row]:
    return list(zip(*_columns(stream_id, *list(zip(*entries, strict=True))[:5]), strict=True)) if entries else []


def chunk_columns(stream_id: str, chunks: Sequence[Chunk], first_seq: int, received_at: Sequence[float]) -> Columns:
    """The same cells for chunks that have just arrived. This runs for every chunk, so it makes no entries."""
    return _columns(
        stream_id,
        range(first_seq, first_seq + len(chunks)),
        [chunk.cursor for chunk in chunks],
        [chunk.type for chunk in chunks],
        [(chunk.payload or chunk.to_json()).decode("utf-8", "replace") for chunk in chunks],
        received_at,
    )


def _columns(
    stream_id: str,
    seqs: Sequence[int],
    cursors: Sequence[int | None],
    types: Sequence[str],
    payloads: Sequence[str],
    times: Sequence[float],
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
    return [[storable(stream_id)] * len(seqs), seqs, cursors, types, payloads, stamps, big_cursors]


def log_entries(rows: Iterable[Sequence[Any]]) -> list[Entry]:
    """The inverse of `chunk_rows`. A timestamp may be the text that was written, or an aware `datetime`."""
    return [
        Entry(seq, cursor if big_cursor is None else int(big_cursor), kind, payload, _seconds(at))
        for _, seq, cursor, kind, payload, at, big_cursor in rows
    ]


def _seconds(instant: str | datetime) -> float:
    return (datetime.fromisoformat(instant) if isinstance(instant, str) else instant).timestamp()
