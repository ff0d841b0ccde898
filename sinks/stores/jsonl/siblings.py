"""The files of the derived tables. The index holds their lines, so they can always be written again.

A stream's new set goes at the end of its file, and the lines after its earlier set move up.
"""

import os
from collections.abc import Iterator

from ssepipe.operators.tables import RESULT_TABLES, Column, Table, Type
from ssepipe.sinks.stores.connection import Change
from ssepipe.sinks.stores.jsonl.files import write_from
from ssepipe.sinks.stores.jsonl.lines import to_lines
from ssepipe.sinks.stores.local import size_of
from ssepipe.sinks.stores.sql import SqlConnection

SETS = Table(
    "ssepipe_sets",
    "The rows that one stream has in one derived table.",
    ("stream_id", "name"),
    (
        Column("stream_id", Type.TEXT, "The stream."),
        Column("name", Type.TEXT, "The table."),
        Column("stop", Type.INTEGER, "Where they end in its file. Null until they are there."),
        Column("lines", Type.TEXT, "The rows."),
    ),
)
BY_PLACE = f"CREATE INDEX IF NOT EXISTS ssepipe_sets_by_place ON {SETS.name} (name, stop)"


class Siblings:
    def __init__(self, path: str, index: SqlConnection) -> None:
        stem, suffix = os.path.splitext(path)
        self.paths = {table.name: f"{stem}.{table.name}{suffix}" for table in RESULT_TABLES}
        self._index = index

    def replace(self, changes: list[Change]) -> None:
        """In the index only. The files must not change before this is committed."""
        for change in changes:
            for name, stop in self._index.query(
                f"SELECT name, stop FROM {SETS.name} WHERE stream_id = ?", [change.stream_id]
            ):
                if stop is not None:
                    self._displace(name, stop)
            self._index.query(f"DELETE FROM {SETS.name} WHERE stream_id = ?", [change.stream_id])
            for table, rows in change.derived.items():
                if lines := to_lines(table, table.transposed(rows)).decode():
                    self._index.insert(SETS, [(change.stream_id, table.name, None, lines)])

    def publish(self) -> None:
        """Bring the files in line with the index. Call it in a transaction, which keeps other writers out."""
        for name, path in self.paths.items():
            end = self._index.query(f"SELECT max(stop) FROM {SETS.name} WHERE name = ?", [name])[0][0] or 0
            if size_of(path) < end:
                self._displace(name, end := 0)
            waiting = self._index.query(
                f"SELECT rowid FROM {SETS.name} WHERE name = ? AND stop IS NULL ORDER BY rowid", [name]
            )
            if waiting or size_of(path) > end or not os.path.exists(path):
                write_from(path, end, self._place([rowid for (rowid,) in waiting], end))

    def _displace(self, name: str, after: int) -> None:
        self._index.query(f"UPDATE {SETS.name} SET stop = NULL WHERE name = ? AND stop > ?", [name, after])

    def _place(self, rowids: list[int], stop: int) -> Iterator[bytes]:
        for rowid in rowids:
            lines = self._index.query(f"SELECT lines FROM {SETS.name} WHERE rowid = ?", [rowid])[0][0].encode()
            stop += len(lines)
            self._index.query(f"UPDATE {SETS.name} SET stop = ? WHERE rowid = ?", [stop, rowid])
            yield lines
