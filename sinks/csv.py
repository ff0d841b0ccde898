"""The tables as CSV files."""

import csv
import io
import os
import re
from collections.abc import Iterable
from operator import itemgetter
from typing import BinaryIO

from ssepipe.operators.tables import Row, Table, Type
from ssepipe.sinks.file_set import TableWriter
from ssepipe.sinks.table_files import TableFiles

# Text that starts with an apostrophe gets one too, so that removing one always gives the text back.
_NEEDS_APOSTROPHE = re.compile(r"['\t\r\n]|\s*[-=+@＝＋－＠]")


def as_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return "'" + text if _NEEDS_APOSTROPHE.match(text) else text


class Csv(TableFiles):
    """`out.csv` holds `results`, with `out_citations.csv` and so on beside it.

    The files appear, whole, when the last stream or `with` block that uses the sink ends. If the names are
    taken, they become `out.2.csv` and so on. `tables` chooses among the tables. `bom` starts each file with
    the byte order mark by which Excel recognises UTF-8.
    """

    def __init__(self, path: str | os.PathLike[str], *, tables: Iterable[str] | None = None, bom: bool = False) -> None:
        super().__init__(path, tables=tables)
        self._encoding = "utf-8-sig" if bom else "utf-8"

    def _writer(self, file: BinaryIO, table: Table) -> TableWriter:
        return _Lines(io.TextIOWrapper(file, self._encoding, newline=""), table)


class _Lines:
    def __init__(self, file: io.TextIOWrapper, table: Table) -> None:
        self._file = file
        self._csv = csv.writer(file)
        self._csv.writerow(table.names)
        # JSON needs no guard: of its values only a negative number starts like a formula.
        self._texts = [n for n, column in enumerate(table.columns) if column.type is Type.TEXT]

    def write(self, rows: list[Row]) -> None:
        for n in self._texts:
            if any(text and _NEEDS_APOSTROPHE.match(text) for text in set(map(itemgetter(n), rows))):
                rows = [(*row[:n], row[n] and as_text(row[n]), *row[n + 1 :]) for row in rows]
        self._csv.writerows(rows)

    def close(self) -> None:
        self._file.detach()
