"""Rows as lines of JSON."""

from functools import cache
from typing import Any

import msgspec

from ssepipe.operators.values import json_text
from ssepipe.sinks.tables.schema import Columns, Row, Table
from ssepipe.sinks.tables.values import Type, cell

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


def from_line(table: Table, line: bytes) -> Row:
    """A column that the line's format version lacks is null."""
    get = json_text.parse(line).get
    return tuple(cell(c.type, get(c.name)) if c.type is Type.JSON else get(c.name) for c in table.columns)
