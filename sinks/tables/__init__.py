"""Streams as tidy tables: one schema, and rows that are the same in every destination."""

from ssepipe.sinks.tables.chunk_rows import chunk_columns, chunk_rows, log_entries
from ssepipe.sinks.tables.result_rows import result_rows
from ssepipe.sinks.tables.schema import (
    CHUNKS,
    FORMAT_VERSION,
    RESULT_TABLES,
    RESULTS,
    TABLES,
    Column,
    Columns,
    Row,
    Table,
    table_named,
    tables_named,
)
from ssepipe.sinks.tables.values import Type, storable

__all__ = [
    "CHUNKS",
    "FORMAT_VERSION",
    "RESULTS",
    "RESULT_TABLES",
    "TABLES",
    "Column",
    "Columns",
    "Row",
    "Table",
    "Type",
    "chunk_columns",
    "chunk_rows",
    "log_entries",
    "result_rows",
    "storable",
    "table_named",
    "tables_named",
]
