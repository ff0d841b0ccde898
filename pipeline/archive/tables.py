"""A table of a store, straight from its rows."""

from ssepipe.archive.catalog import Listed, id_labels
from ssepipe.archive.load import Rebuilder
from ssepipe.operators.values.extras import needs_extra
from ssepipe.sinks.stores.connection import Connection
from ssepipe.sinks.tables import CHUNKS, RESULTS, Table, result_rows
from ssepipe.sinks.tables.arrow import arrow_table
from ssepipe.sinks.tables.frames import with_labels
from ssepipe.sinks.tables.ledger import Ledger

with needs_extra("parquet"):
    import pyarrow as pa
    import pyarrow.compute as pc


def read_table(
    connection: Connection, table: Table, streams: list[Listed], everyone: list[Listed], rebuilder: Rebuilder
) -> pa.Table:
    """The rows of `streams` in their order, with their labels. Rows that the store lacks come from the logs."""
    ids = [each.stream_id for each in streams]
    rows = connection.arrow(table, ids if len(ids) * 4 < len(everyone) else None)
    if lacking := [each.stream_id for each in streams if table is not CHUNKS and not each.has_rows_of(table.since)]:
        derived = [row for result in rebuilder.results(connection, lacking) for row in result_rows(table, result)]
        derived = list(map(Ledger().add_rest, derived)) if table is RESULTS else derived
        rows = pa.concat_tables([rows.filter(~pc.field("stream_id").isin(lacking)), arrow_table(table, derived)])
    owners = pc.index_in(rows["stream_id"], pa.array(ids, pa.string()))
    keys = rows.select(table.key).set_column(0, "stream_id", owners)
    order = pc.sort_indices(keys, [(name, "ascending") for name in table.key])[: len(owners) - owners.null_count]
    labels = [each.own_labels() for each in streams]
    # A selection that is empty still has the id columns.
    names = id_labels(streams, labels) if streams else id_labels(everyone, map(Listed.own_labels, everyone))
    return with_labels(rows.take(order), table, names, labels, owners.take(order))
