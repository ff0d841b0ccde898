"""Splits work into parts of bounded size."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from ssepipe.sinks.tables.schema import Row, Table
from ssepipe.sinks.tables.values import Type

T = TypeVar("T")
_SLICE_CHARACTERS = 4 * 2**20


def groups_of(size: int, items: Iterable[T]) -> Iterator[list[T]]:
    """Lists of `size` items, and then the rest."""
    rest = iter(items)
    while group := list(islice(rest, size)):
        yield group


def slices(table: Table, rows: Sequence[Row]) -> Iterator[Sequence[Row]]:
    """Consecutive rows whose JSON cells, which can be very long, take a few megabytes together."""
    long = [index for index, column in enumerate(table.columns) if column.type is Type.JSON]
    start = size = 0
    for stop, row in enumerate(rows if long else (), 1):
        size += sum(len(row[index] or "") for index in long)
        if size >= _SLICE_CHARACTERS:
            yield rows[start:stop]
            start, size = stop, 0
    if start < len(rows):
        yield rows[start:]
