"""Log entries to rows of `chunks`, and back."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from ssepipe.operators.log import Entry
from ssepipe.operators.tables.schema import Row
from ssepipe.operators.tables.values import LARGEST_INTEGER, storable, timestamp


def chunk_rows(stream_id: str, entries: Sequence[Entry]) -> list[Row]:
    stream_id = storable(stream_id)
    # This runs for every chunk, and a batch has few distinct types and times.
    types = {kind: storable(kind) for kind in {entry[2] for entry in entries}}
    times = {at: timestamp(at) for at in {entry[4] for entry in entries}}
    return [
        (stream_id, seq, cursor, types[kind], payload, times[at], None)
        if cursor is None or cursor <= LARGEST_INTEGER
        else (stream_id, seq, None, types[kind], payload, times[at], str(cursor))
        for seq, cursor, kind, payload, at in entries
    ]


def log_entries(rows: Iterable[Sequence[Any]]) -> list[Entry]:
    """The inverse of `chunk_rows`. A timestamp may be the text that was written, or an aware `datetime`."""
    return [
        Entry(seq, cursor if big_cursor is None else int(big_cursor), kind, payload, _seconds(at))
        for _, seq, cursor, kind, payload, at, big_cursor in rows
    ]


def _seconds(instant: str | datetime) -> float:
    return (datetime.fromisoformat(instant) if isinstance(instant, str) else instant).timestamp()
