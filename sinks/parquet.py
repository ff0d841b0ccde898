"""The tables as Parquet files."""

from operator import itemgetter
from typing import BinaryIO

from ssepipe.operators.extras import needs_extra
from ssepipe.operators.tables import Row, Table, Type
from ssepipe.operators.tables.arrow import arrow_schema, arrow_table
from ssepipe.sinks.file_set import TableWriter
from ssepipe.sinks.table_files import TableFiles

with needs_extra("parquet"):
    import pyarrow.parquet as pq

# A row group waits in memory until it reaches either.
_GROUP_ROWS = 32_768
_GROUP_CHARACTERS = 8 * 2**20


class Parquet(TableFiles):
    """`runs.parquet` holds `results`, with `runs_citations.parquet` and so on beside it.

    The files appear, whole, when the last stream or `with` block that uses the sink ends. If the names are
    taken, they become `runs.2.parquet` and so on. `tables` chooses among the tables.
    """

    def _writer(self, file: BinaryIO, table: Table) -> TableWriter:
        return _RowGroups(file, table)


class _RowGroups:
    def __init__(self, file: BinaryIO, table: Table) -> None:
        self._table = table
        self._writer = pq.ParquetWriter(file, arrow_schema(table), compression="zstd")
        self._texts = [itemgetter(n) for n, column in enumerate(table.columns) if column.type in (Type.TEXT, Type.JSON)]
        self._rows: list[Row] = []
        self._characters = 0

    def write(self, rows: list[Row]) -> None:
        self._rows += rows
        self._characters += sum(sum(map(len, filter(None, map(text, rows)))) for text in self._texts)
        if len(self._rows) >= _GROUP_ROWS or self._characters >= _GROUP_CHARACTERS:
            self._write_group()

    def close(self) -> None:
        with self._writer:
            self._write_group()

    def _write_group(self) -> None:
        rows, self._rows, self._characters = self._rows, [], 0
        if rows:
            self._writer.write_table(arrow_table(self._table, rows))
