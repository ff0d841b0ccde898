"""Reads the numbered files of many runs as one table."""

from collections.abc import Callable
from pathlib import Path

from ssepipe.operators.values.extras import needs_extra
from ssepipe.sinks.files.file_set import FileNames
from ssepipe.sinks.tables import RESULTS, Row, Table
from ssepipe.sinks.tables.arrow import arrow_schema
from ssepipe.sinks.tables.ledger import Ledger

with needs_extra("parquet"):
    import pyarrow as pa
    import pyarrow.compute as pc


def latest_rows(names: FileNames, table: Table, load: Callable[[Path, Table], pa.Table]) -> pa.Table:
    parts: list[pa.Table] = []
    later: set[str] = set()
    for paths in map(names.of, reversed(names.numbers())):
        main = load(paths[names.main], names.main)
        if table.since > 1 and not paths[table].exists():  # the set is of an earlier format
            rows = arrow_schema(table).empty_table()
        else:
            rows = main if table is names.main else load(paths[table], table)
        if table is RESULTS:  # each set has shared out its runs' costs by itself, which is undone first
            rows = _through(Ledger().add, rows)
        own = set(main["stream_id"].unique().to_pylist()) - later
        parts.append(rows.filter(pc.field("stream_id").isin(pa.array(own, pa.string()))))
        later |= own
    whole = pa.concat_tables([arrow_schema(table).empty_table(), *reversed(parts)])
    return _through(Ledger().add_rest, whole) if table is RESULTS else whole


def _through(count: Callable[[Row], Row], results: pa.Table) -> pa.Table:
    rows = (count(tuple(record.values())) for record in results.to_pylist())
    return pa.Table.from_pylist([dict(zip(RESULTS.names, row, strict=True)) for row in rows], results.schema)
