"""Rows as lines of JSON."""

from functools import cache
from operator import attrgetter
from typing import Any

import msgspec

from ssepipe.operators.values import json_text
from ssepipe.sinks.tables.schema import Columns, Row, Table
from ssepipe.sinks.tables.values import Type, cell

_encoder = msgspec.json.Encoder()
_NULL = msgspec.Raw(b"null")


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


def _decoder(table: Table) -> Any:
    kinds = [(c.name, msgspec.Raw, _NULL) if c.type is Type.JSON else (c.name, Any, None) for c in table.columns]
    return msgspec.json.Decoder(msgspec.defstruct(table.name, kinds, gc=False))


def from_lines(table: Table, text: bytes) -> Columns:
    """The inverse of `to_lines`. Raises ValueError for a broken line, and for a lone surrogate."""
    records = _decoder(table).decode_lines(text)
    columns: Columns = []
    for column in table.columns:
        cells = list(map(attrgetter(column.name), records))
        if column.type is Type.JSON:
            cells = [None if raw == _NULL and column.name != "payload" else str(raw, "utf-8") for raw in cells]
        columns.append(cells)
    return columns


def from_line(table: Table, line: bytes) -> Row:
    """A column that the line's format version lacks is null."""
    get = json_text.parse(line).get
    return tuple(cell(c.type, get(c.name)) if c.type is Type.JSON else get(c.name) for c in table.columns)
