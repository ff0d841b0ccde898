"""SQLite, the store that needs no extra."""

import math
import os
import sqlite3
from collections.abc import Collection, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, ClassVar

from ssepipe.operators.values.errors import SinkError
from ssepipe.sinks.stores.connection import Locked, Locks, RowsRefused, check_version
from ssepipe.sinks.stores.local import DISK_FULL, LOCKED, LocalDatabase, LocalStore, create_private, size_of
from ssepipe.sinks.stores.sql import ALL_TABLES, column_list, placeholders
from ssepipe.sinks.tables import FORMAT_VERSION, Columns, Table, Type

_MOST_PARAMETERS = 999  # of a statement, in every build
_CAUSES = {
    sqlite3.SQLITE_FULL: DISK_FULL,
    sqlite3.SQLITE_IOERR: "the file could not be read or written: the disk may be full",
    sqlite3.SQLITE_READONLY: "the file or its folder is read-only",
    sqlite3.SQLITE_CANTOPEN: "the file could not be opened",
    sqlite3.SQLITE_NOTADB: "the file is not an SQLite database, and was left untouched",
    sqlite3.SQLITE_CORRUPT: "the file is damaged",
}


class SQLite(LocalStore):
    """Exactly once, in an SQLite file. Other programs can read it, and other processes write it, meanwhile."""

    def _open_file(self, *, writing: bool) -> "_Connection":
        return _Connection(self.path, self.timeout, writing=writing)

    def _explain(self, error: Exception) -> SinkError | None:
        if isinstance(error, sqlite3.IntegrityError | sqlite3.DataError):
            return RowsRefused(f"a row was refused ({getattr(error, 'sqlite_errorname', 'too large')})")
        if not isinstance(error, sqlite3.Error) or not hasattr(error, "sqlite_errorcode"):
            return None
        code = error.sqlite_errorcode & 0xFF
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL):
            return Locked(LOCKED)
        return SinkError(_CAUSES.get(code, error.sqlite_errorname))


class _Connection(LocalDatabase[sqlite3.Connection]):
    types: ClassVar[Mapping[Type, str]] = {
        **dict.fromkeys(Type, "TEXT"),
        Type.INTEGER: "INTEGER",
        Type.FLOAT: "REAL",
        Type.BOOLEAN: "BOOLEAN",
    }
    begin = "BEGIN IMMEDIATE"
    columns_query = """
        SELECT lower(t.name), c.name FROM sqlite_master t, pragma_table_info(t.name) c
        WHERE t.type = 'table' AND t.sql NOT LIKE 'CREATE VIRTUAL%'
        UNION ALL SELECT lower(name), '' FROM sqlite_master
    """

    def __init__(self, path: str, timeout: float, *, writing: bool) -> None:
        super().__init__(path)
        if writing:
            create_private(path)  # SQLite gives its journals the file's permissions
        self._writing, self._timeout = writing, min(timeout, 2e6)  # it takes 31 bits of milliseconds
        # Until it is prepared, a writer does not wait here but in `Store`, where streams can be cancelled.
        self._wait = 0 if writing else self._timeout

    def _open(self) -> sqlite3.Connection:
        uri = f"{Path(self._path).as_uri()}?{'mode=rw' if self._writing else _reading_mode(self._path)}"
        db = sqlite3.connect(uri, timeout=self._wait, uri=True, isolation_level=None, check_same_thread=False)
        try:
            db.execute("PRAGMA synchronous = FULL")
        except BaseException:
            db.close()
            raise
        return db

    def prepare(self) -> Locks:
        current = self.is_current()
        self.query("PRAGMA journal_mode = WAL")
        if not current:
            with self.transaction():
                self.upgrade()
                if len(self.query("SELECT 1 FROM sqlite_master WHERE type = 'table'")) == len(ALL_TABLES):
                    self.query(f"PRAGMA user_version = {FORMAT_VERSION}")  # else the number may be its owner's
        self._wait = self._timeout
        self.query(f"PRAGMA busy_timeout = {int(self._wait * 1000)}")
        return self._locks

    def inspect(self) -> dict[str, set[str]]:
        check_version(max(self.query("PRAGMA user_version")[0][0], FORMAT_VERSION))
        return super().inspect()

    def insert_columns(self, table: Table, columns: Columns) -> None:
        """Many rows to a statement, and no column that is all null: each step costs as much as a row."""
        filled = {name: bound for name, cells in zip(table.names, columns, strict=True) if (bound := _to_bind(cells))}
        insert = f"INSERT INTO {table.name} ({column_list(list(filled))}) VALUES "
        row = f"({placeholders(len(filled))})"
        cells, together = chain.from_iterable(zip(*filled.values(), strict=True)), _MOST_PARAMETERS // len(filled)
        statements, rest = divmod(len(columns[0]), together)
        with self._db() as db:
            for rows, times in ((together, statements), (1, rest)):
                if times:
                    groups = (list(islice(cells, rows * len(filled))) for _ in range(times))
                    db.executemany(insert + ", ".join([row] * rows), groups)

    def columns(self, table: Table, stream_ids: Collection[str] | None = None) -> Columns:
        return [
            [None if cell is None else bool(cell) for cell in cells] if column.type is Type.BOOLEAN else cells
            for column, cells in zip(table.columns, super().columns(table, stream_ids), strict=True)
        ]

    def erase_deleted(self) -> None:
        self.query("VACUUM")  # free pages also hold rows that were replaced long ago
        if self.query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            raise Locked(LOCKED)


def _to_bind(cells: Sequence[Any]) -> Sequence[Any]:
    """Nothing if all are null. SQLite stores NaN as null, and Python binds that many times as fast as None."""
    if cells[0] is not None and cells[-1] is not None:
        return cells
    return [math.nan if cell is None else cell for cell in cells] if cells.count(None) < len(cells) else ()


def _reading_mode(path: str) -> str:
    """A read-only connection leaves journals behind, and fails where it cannot make them.

    Any other would move a dead writer's journal into the file. An empty journal may be another reader's.
    """
    if not (os.access(path, os.W_OK) and os.access(os.path.dirname(path), os.W_OK)):
        return "mode=ro" if os.path.exists(f"{path}-wal") else "immutable=1"
    return "mode=ro" if size_of(f"{path}-wal") else "mode=rw"
