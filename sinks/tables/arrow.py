"""Rows as Arrow tables."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from ssepipe.operators.values.extras import needs_extra
from ssepipe.sinks.tables.schema import FORMAT_VERSION, Columns, Row, Table
from ssepipe.sinks.tables.values import Type

with needs_extra("parquet"):
    import pyarrow as pa

_TYPES = {
    Type.TEXT: pa.string(),
    Type.INTEGER: pa.int64(),
    Type.FLOAT: pa.float64(),
    Type.BOOLEAN: pa.bool_(),
    Type.TIMESTAMP: pa.timestamp("us", "UTC"),
    Type.JSON: pa.string(),
}


@cache
def arrow_schema(table: Table) -> pa.Schema:
    fields = [(column.name, _TYPES[column.type]) for column in table.columns]
    return pa.schema(fields, metadata={"ssepipe.table": table.name, "ssepipe.format": str(FORMAT_VERSION)})


def arrow_table(table: Table, rows: Sequence[Row]) -> pa.Table:
    return arrow_columns(table, table.transposed(rows))


def arrow_columns(table: Table, columns: Columns) -> pa.Table:
    arrays = [_array(cells, column.type) for column, cells in zip(table.columns, columns, strict=True)]
    return pa.Table.from_arrays(arrays, schema=arrow_schema(table))


def upgraded(table: Table, rows: pa.Table) -> pa.Table:
    """Rows of any format version in this one's schema. The columns that they lack are null."""
    schema = arrow_schema(table)
    arrays = [rows[f.name].cast(f.type) if f.name in rows.schema.names else pa.nulls(len(rows), f.type) for f in schema]
    return pa.Table.from_arrays(arrays, schema=schema)


def _array(cells: Sequence[Any], kind: Type) -> pa.Array:
    if len(cells) > 1 and cells[0] is cells[-1] and cells.count(cells[0]) == len(cells):  # as a stream's id often is
        return pa.repeat(_array(cells[:1], kind)[0], len(cells))
    return pa.array(cells, pa.string()).cast(_TYPES[kind]) if kind is Type.TIMESTAMP else pa.array(cells, _TYPES[kind])
