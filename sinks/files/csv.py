"""The tables as CSV files."""

import csv
import io
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from ssepipe.sinks.files.file_set import TableWriter
from ssepipe.sinks.files.table_files import TableFiles
from ssepipe.sinks.tables import Columns, Table, Type

if TYPE_CHECKING:
    import pyarrow as pa

# What a spreadsheet may run as a formula. An apostrophe gets one too, so removing one always gives the text back.
_NEEDS_APOSTROPHE = re.compile(r"['\t\r\n]|\s*[-=+@＝＋－＠]")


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

    def _load(self, path: Path, table: Table) -> "pa.Table":
        import pyarrow as pa
        import pyarrow.compute as pc
        from pyarrow import csv as arrow_csv

        from ssepipe.sinks.tables.arrow import arrow_schema, upgraded

        schema, one_block = arrow_schema(table), min(path.stat().st_size + 1, 2**30)  # a row must fit in a block
        rows = arrow_csv.read_csv(
            path,
            arrow_csv.ReadOptions(block_size=one_block),
            arrow_csv.ParseOptions(newlines_in_values=True),
            arrow_csv.ConvertOptions(column_types=schema, null_values=[""], strings_can_be_null=True),
        )
        columns = [
            pc.replace_substring_regex(cells, "^'(?s:(.*))", r"\1") if column.type is Type.TEXT else cells
            for column, cells in zip(table.columns, upgraded(table, rows).columns, strict=True)
        ]
        return pa.Table.from_arrays(columns, schema=schema)


class _Lines:
    def __init__(self, file: io.TextIOWrapper, table: Table) -> None:
        self._file = file
        self._csv = csv.writer(file)
        self._csv.writerow(table.names)
        self._table = table

    def write(self, columns: Columns) -> None:
        # JSON needs no guard: of its values only a negative number starts like a formula.
        guarded = [
            _as_text(cells) if column.type is Type.TEXT else cells
            for column, cells in zip(self._table.columns, columns, strict=True)
        ]
        self._csv.writerows(zip(*guarded, strict=True))

    def close(self) -> None:
        self._file.detach()


def _as_text(cells: Sequence[str | None]) -> Sequence[str | None]:
    formulas = {cell for cell in set(cells) if cell and _NEEDS_APOSTROPHE.match(cell)}
    return [f"'{cell}" if cell in formulas else cell for cell in cells] if formulas else cells
