"""Whole streams as rows, ready to be committed to a store again."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

from ssepipe.archive.catalog import Listed
from ssepipe.archive.load import rows_by_stream
from ssepipe.operators.values.errors import SinkError
from ssepipe.sinks.base import Stored
from ssepipe.sinks.stores.connection import Change, Connection, Locks, info_json
from ssepipe.sinks.tables import RESULT_TABLES, RESULTS, Row
from ssepipe.sinks.tables.groups import groups_of
from ssepipe.sinks.tables.ledger import Ledger


def whole_receipts(connection: Connection, everyone: list[Listed]) -> dict[str, Row]:
    """The rows of `results` whose cost other rows count in part, each with all of it."""
    charged = [each for each in everyone if each.run_id and not each.parent_id]
    streams_of_run = Counter(each.run_id for each in charged)
    sharing = [each.stream_id for each in charged if streams_of_run[each.run_id] > 1]
    ledger = Ledger()

    def rows() -> Iterator[Row]:
        return (row for ids in groups_of(500, sharing) for row in zip(*connection.columns(RESULTS, ids), strict=True))

    for row in rows():
        ledger.add(row)
    return {row[0]: whole for row in rows() if (whole := ledger.with_whole_receipt(row)) != row}


def stored_changes(connection: Connection, streams: Mapping[str, Stored], receipts: Mapping[str, Row]) -> list[Change]:
    """Each stream's info and derived rows, without its log."""
    tables = {table: rows_by_stream(connection, table, list(streams)) for table in RESULT_TABLES}
    changes = []
    for name, stored in streams.items():
        derived, stopped = {table: rows[name] for table, rows in tables.items()}, stored.info.status is not None
        if stopped and name in receipts:
            derived[RESULTS] = [receipts[name]]
        changes.append(Change(name, info=info_json(stored.info), derived=derived, stopped=stopped))
    return changes


@contextmanager
def locked(locks: Locks, stream_ids: Iterable[str], timeout: float) -> Iterator[None]:
    """Hold the locks of some streams. Raises `SinkError` if a writer keeps one for `timeout` seconds."""
    deadline = time.monotonic() + timeout
    with ExitStack() as held:
        for stream_id in sorted(stream_ids):
            while not locks.take(stream_id):
                if time.monotonic() > deadline:
                    raise SinkError(f"the stream {stream_id!r} is being written")
                time.sleep(0.05)
            held.callback(locks.release, stream_id)
        yield
