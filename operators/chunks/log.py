"""The chunk log: what the service sent, each chunk once, with the withdrawals."""

from typing import NamedTuple

from ssepipe.operators.chunks import Chunk


class Entry(NamedTuple):
    """One line of a stream's chunk log.

    Attributes:
        seq: Its position in the log, from 0 and without gaps.
        cursor: The service's integer id for the chunk, if it has one.
        type: The chunk's type.
        payload: The chunk's JSON, as the service sent it.
        received_at: When it arrived, in seconds since the epoch.
        event_id: The SSE id, if that is not simply `cursor`.
    """

    seq: int
    cursor: int | None
    type: str
    payload: str
    received_at: float
    event_id: str | None = None


def entries(chunks: list[Chunk], first_seq: int, received_at: list[float]) -> list[Entry]:
    return [
        Entry(seq, chunk.cursor, chunk.type, chunk.to_json().decode("utf-8", "replace"), at, chunk.event_id)
        for seq, (chunk, at) in enumerate(zip(chunks, received_at, strict=True), first_seq)
    ]
