"""The chunk log: what the service sent, each chunk once, with the withdrawals."""

from typing import NamedTuple

from ssepipe.operators.chunks import Chunk


class Entry(NamedTuple):
    """One line of a stream's chunk log."""

    seq: int  # counts from 0, without gaps
    cursor: int | None
    type: str
    payload: str  # JSON, as the service sent it
    received_at: float  # seconds since the epoch
    event_id: str | None = None  # the SSE id, where `cursor` does not spell it


def entries(chunks: list[Chunk], first_seq: int, received_at: list[float]) -> list[Entry]:
    return [
        Entry(seq, chunk.cursor, chunk.type, chunk.to_json().decode("utf-8", "replace"), at, chunk.event_id)
        for seq, (chunk, at) in enumerate(zip(chunks, received_at, strict=True), first_seq)
    ]
