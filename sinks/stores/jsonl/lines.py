"""Rows as lines of JSON."""

from functools import cache
from typing import Any

import msgspec

from ssepipe.operators.tables import CHUNKS, Columns, Row, Table, Type

_encoder = msgspec.json.Encoder()


@cache
def _record(table: Table) -> Any:
    return msgspec.defstruct(table.name, table.names, gc=False)


def to_lines(table: Table, columns: Columns) -> bytes:
    """JSON cells go in as they are, so no number or escape changes."""
    fields: list[Any] = list(columns)
    for index, column in enumerate(table.columns):
        if column.type is Type.JSON:  # where a line break can only be white space
            fields[index] = map(msgspec.Raw, [text.replace("\n", " ") if text else "null" for text in columns[index]])
    return _encoder.encode_lines(map(_record(table), *fields))


def chunk_row(line: bytes) -> Row:
    """The payload is cut out rather than parsed, to get it back as it was sent."""
    head, _, rest = line.partition(b',"payload":')
    payload, mark, tail = rest.rpartition(b',"received_at":')
    record = msgspec.json.decode(head + mark + tail) | {"payload": payload.decode()}
    return tuple(record[name] for name in CHUNKS.names)


def opening_of_chunk(stream_id: str, seq: int) -> bytes:
    return _encoder.encode({"stream_id": stream_id, "seq": seq})[:-1] + b","
