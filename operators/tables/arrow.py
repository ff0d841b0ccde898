"""Rows as Arrow tables."""

from collections.abc import Sequence
from functools import cache

from ssepipe.operators.extras import needs_extra
from ssepipe.operators.tables.schema import FORMAT_VERSION, Row, Table
from ssepipe.operators.tables.values import Type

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
    arrays = []
    for index, column in enumerate(table.columns):
        held_as = Type.TEXT if column.type is Type.TIMESTAMP else column.type
        arrays.append(pa.array([row[index] for row in rows], _TYPES[held_as]))
    return pa.Table.from_arrays(arrays, schema=arrow_schema(table))  # which parses the timestamps
