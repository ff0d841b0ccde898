"""DuckDB."""

import os
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, ClassVar

from ssepipe.operators.values.errors import SinkError
from ssepipe.operators.values.extras import needs_extra
from ssepipe.sinks.stores.connection import Change, Locked, Locks, RowsRefused
from ssepipe.sinks.stores.file_locks import WHOLE_STORE, FileLocks
from ssepipe.sinks.stores.local import DISK_FULL, LOCKED, LocalStore, create_private, size_of
from ssepipe.sinks.stores.sql import SqlConnection, column_list
from ssepipe.sinks.tables import CHUNKS, Columns, Row, Table, Type

with needs_extra("duckdb"):
    import duckdb
    import pyarrow  # noqa: F401 (so that its absence names this extra)

from ssepipe.sinks.tables.arrow import arrow_columns

_MOST_CACHED_BYTES = 64 * 2**20
# Connections of one process share the database, and must not open, close or write it at the same moment.
_turns = [threading.Lock() for _ in range(64)]
# DuckDB's errors have no codes.
_CAUSES = {
    "No space left": DISK_FULL,
    "quota exceeded": DISK_FULL,
    "File too large": "the file may not grow any larger",
    "not a valid DuckDB database": "the file is not a DuckDB database, and was left untouched",
    "Permission denied": "permission denied",
    "Read-only file system": "the file or its folder is read-only",
    "version number": "the file is from another version of DuckDB",
}


class DuckDB(LocalStore):
    """Exactly once, in a DuckDB file. While it is being written, no other process can open it."""

    def _open_file(self, *, writing: bool) -> "_Connection":
        return _Connection(self.path, writing=writing)

    def _explain(self, error: Exception) -> SinkError | None:
        if not isinstance(error, duckdb.Error):
            return None
        if isinstance(error, duckdb.ConstraintException | duckdb.ConversionException):
            return RowsRefused(f"a row was refused ({type(error).__name__})")
        message = str(error)
        if "Could not set lock" in message or "different configuration" in message:
            return Locked(f"{LOCKED}: while one process writes a DuckDB file, no other may have it open")
        return next((SinkError(cause) for words, cause in _CAUSES.items() if words in message), None)


class _Connection(SqlConnection):
    types: ClassVar[Mapping[Type, str]] = {
        Type.TEXT: "VARCHAR",
        Type.INTEGER: "BIGINT",
        Type.FLOAT: "DOUBLE",
        Type.BOOLEAN: "BOOLEAN",
        Type.TIMESTAMP: "TIMESTAMPTZ",
        Type.JSON: "VARCHAR",  # its JSON type refuses lone surrogates
    }
    unindexed = (CHUNKS,)  # DuckDB keeps an index in memory, where this one would grow with the log
    indexes_runs = False  # it scans a column fast enough, and an index would forbid most of ALTER TABLE
    columns_query = """
        SELECT lower(table_name), column_name FROM duckdb_columns()
        WHERE database_name = current_database() AND schema_name = current_schema()
    """

    def __init__(self, path: str, *, writing: bool) -> None:
        if writing and not size_of(path):
            _create(path)
        os.stat(path)
        self._turn = _turns[hash(path) % len(_turns)]
        with self._turn:
            try:
                self._db = duckdb.connect(path, read_only=not writing)
            except duckdb.ConnectionException:
                if writing:
                    raise
                self._db = duckdb.connect(path)  # this process has it open for writing, and must share that
        self._journal = f"{path}.wal"
        self._locks = FileLocks(path)
        self._cached_bytes = 0

    def prepare(self) -> Locks:
        if not self.is_current():
            with self.transaction():
                self.upgrade()
        return self._locks

    def commit(self, changes: list[Change]) -> None:
        super().commit(changes)
        if self._cached_bytes > _MOST_CACHED_BYTES:
            self._cached_bytes = 0
            self._drop_cache()

    def _drop_cache(self) -> None:
        """DuckDB keeps what it has written in memory, up to most of the machine's. A lasting limit could fail a row."""
        if self.query("FROM duckdb_connection_count()") == [(1,)]:  # else the settings are also the user's
            with suppress(duckdb.OutOfMemoryException):
                self._db.execute("CHECKPOINT; SET memory_limit = '32MB'")
            self._db.execute("RESET memory_limit")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        create_private(self._journal)  # DuckDB would make it readable by all, anew after each checkpoint
        with self._turn, super().transaction():
            yield

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        return self._db.execute(sql, parameters).fetchall()

    def insert_columns(self, table: Table, columns: Columns) -> None:
        rows = arrow_columns(table, columns)
        self._cached_bytes += rows.nbytes
        self._db.register("ssepipe_rows", rows)
        self._db.execute(f"INSERT INTO {table.name} ({column_list(table.names)}) FROM ssepipe_rows")
        self._db.unregister("ssepipe_rows")

    def close(self) -> None:
        try:
            with self._turn:
                self._db.close()
        finally:
            self._locks.release_all()


def _create(path: str) -> None:
    """DuckDB takes no empty file, and makes its own readable by all. So it is made in a private folder."""
    with tempfile.TemporaryDirectory(prefix=".ssepipe-", dir=os.path.dirname(path)) as folder:
        draft = os.path.join(folder, "new.duckdb")
        duckdb.connect(draft).close()
        os.chmod(draft, 0o600)
        locks = FileLocks(path)
        if not locks.take(WHOLE_STORE):
            raise Locked(LOCKED)
        try:
            if not size_of(path):
                with suppress(FileNotFoundError):
                    os.remove(f"{path}.wal")  # of a file that has been deleted: DuckDB would replay it into this one
                os.replace(draft, path)
        finally:
            locks.release_all()
