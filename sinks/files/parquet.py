"""The tables as Parquet files."""

from pathlib import Path
from typing import Any, BinaryIO

from ssepipe.operators.values.extras import needs_extra
from ssepipe.sinks.files.file_set import TableWriter
from ssepipe.sinks.files.table_files import TableFiles
from ssepipe.sinks.tables import CHUNKS, Columns, Table, Type
from ssepipe.sinks.tables.arrow import arrow_columns, arrow_schema, upgraded

with needs_extra("parquet"):
    import pyarrow as pa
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

    def _load(self, path: Path, table: Table) -> pa.Table:
        return upgraded(table, pq.ParquetFile(path).read())


class _RowGroups:
    def __init__(self, file: BinaryIO, table: Table) -> None:
        self._table = table
        # Dictionaries and statistics pay only where values repeat or are filtered by.
        short = [column.name for column in table.columns if column.type is not Type.JSON]
        repeating = [column.name for column in table.columns if column.type in (Type.TEXT, Type.TIMESTAMP)]
        self._writer = pq.ParquetWriter(
            file, arrow_schema(table), compression="zstd", use_dictionary=repeating, write_statistics=short
        )
        self._begin_group()

    def write(self, columns: Columns) -> None:
        for column, waiting, cells in zip(self._table.columns, self._waiting, columns, strict=True):
            waiting += cells
            if column.type is Type.JSON or (column.type is Type.TEXT and self._table is not CHUNKS):  # can be long
                self._characters += sum(map(len, filter(None, cells)))
        if len(self._waiting[0]) >= _GROUP_ROWS or self._characters >= _GROUP_CHARACTERS:
            self._end_group()
            self._begin_group()

    def close(self) -> None:
        with self._writer:
            self._end_group()

    def _begin_group(self) -> None:
        self._waiting: list[list[Any]] = [[] for _ in self._table.columns]
        self._characters = 0

    def _end_group(self) -> None:
        if self._waiting[0]:
            self._writer.write_table(arrow_columns(self._table, [*self._waiting]))
