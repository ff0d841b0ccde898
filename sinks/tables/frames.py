"""One table of one or many results, in memory."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

from ssepipe.operators.answer.result import Result
from ssepipe.operators.values.errors import UsageError
from ssepipe.operators.values.extras import needs_extra
from ssepipe.sinks.tables.chunk_rows import chunk_rows
from ssepipe.sinks.tables.ledger import Ledger
from ssepipe.sinks.tables.result_rows import result_rows
from ssepipe.sinks.tables.schema import CHUNKS, RESULTS, Row, Table, table_named
from ssepipe.sinks.tables.values import Type, cell, storable

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa


def to_arrow(results: Result | Iterable[Result], table: str = "results", *, labels: Iterable[str] = ()) -> "pa.Table":
    """In `results` each label is also a column of its own, and in other tables those that `labels` names are.

    A label whose name is taken gets `label_` in front.
    """
    from ssepipe.sinks.tables.arrow import arrow_table

    declared = table_named(table)
    results = [results] if isinstance(results, Result) else list(results)
    rows = [_rows(declared, result) for result in results]
    flat = chain.from_iterable(rows)
    frame = arrow_table(declared, list(map(Ledger().add_rest, flat) if declared is RESULTS else flat))
    owners = [place for place, own in enumerate(rows) for _ in own]
    return with_labels(frame, declared, labels, [result.info.labels for result in results], owners)


def to_pandas(
    results: Result | Iterable[Result], table: str = "results", *, labels: Iterable[str] = ()
) -> "pd.DataFrame":
    """Like `to_arrow`. Integers and booleans get pandas' nullable dtypes, so a gap changes no dtype."""
    return as_pandas(lambda: to_arrow(results, table, labels=labels))


def to_polars(
    results: Result | Iterable[Result], table: str = "results", *, labels: Iterable[str] = ()
) -> "pl.DataFrame":
    """Like `to_arrow`."""
    return as_polars(lambda: to_arrow(results, table, labels=labels))


def as_pandas(table: Callable[[], "pa.Table"]) -> "pd.DataFrame":
    """The table is made only once it is clear that the extra is installed."""
    with needs_extra("pandas"):
        import pandas as pd
        import pyarrow as pa

    return table().to_pandas(types_mapper={pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}.get)


def as_polars(table: Callable[[], "pa.Table"]) -> "pl.DataFrame":
    """Like `as_pandas`."""
    with needs_extra("polars"):
        import polars as pl

    return pl.DataFrame(table())


def with_labels(
    frame: "pa.Table", table: Table, names: Iterable[str], labels: Sequence[Mapping[str, Any]], owners: Any
) -> "pa.Table":
    """Add a column for each of `names`, and in `results` for every label. `owners` has each row's place in `labels`."""
    import pyarrow as pa

    owners = pa.array(owners, pa.int64()) if isinstance(owners, list) else owners
    every = dict.fromkeys(chain(names, chain.from_iterable(labels) if table is RESULTS else ()))
    for label, name in _column_names(table, every).items():
        frame = frame.append_column(name, _label_column([own.get(label) for own in labels]).take(owners))
    return frame


def _rows(table: Table, result: Result) -> list[Row]:
    if table is not CHUNKS:
        return result_rows(table, result)
    if result.log is None:
        raise UsageError("the table 'chunks' needs the stream's log: pass keep_chunks=True")
    return chunk_rows(result.stream_id, result.log, result.info.fingerprint)


def _column_names(table: Table, labels: Iterable[str]) -> dict[str, str]:
    names = {label: storable(str(label)) for label in labels}
    taken = {*table.names, *map(str.lower, names.values())}  # SQL engines that read the frame ignore case
    for label, name in names.items():
        if name.lower() in table.names:
            while name.lower() in taken:
                name = f"label_{name}"
            taken.add(name.lower())
            names[label] = name
    return names


def _label_column(values: list[Any]) -> "pa.Array":
    import pyarrow as pa

    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeError):  # no one type holds them all
        return pa.array([cell(Type.TEXT if isinstance(value, str) else Type.JSON, value) for value in values])
