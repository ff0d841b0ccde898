"""DuckDB."""

import os
import shutil
import tempfile
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from typing import ClassVar

import attrs

from ssepipe.operators.values.errors import SinkError
from ssepipe.operators.values.extras import needs_extra
from ssepipe.sinks.stores.connection import Change, Locked, Locks, RowsRefused
from ssepipe.sinks.stores.file_locks import WHOLE_STORE, FileLocks
from ssepipe.sinks.stores.local import DISK_FULL, LOCKED, LocalDatabase, LocalStore, create_private, size_of
from ssepipe.sinks.stores.sql import STREAMS, column_list
from ssepipe.sinks.tables import CHUNKS, FORMAT_VERSION, Columns, Row, Table, Type
from ssepipe.sinks.tables.groups import slices

with needs_extra("duckdb"):
    import duckdb
    import pyarrow as pa

from ssepipe.sinks.tables.arrow import arrow_columns, arrow_schema

_MOST_CACHED_BYTES = 64 * 2**20
_MOST_SLICES = 8  # of one set, in one transaction
_LARGE_FILE, _LARGE_ROW = 32 * 2**20, 2048  # bytes
# Connections of one process share the database, and must not open, close or write it at the same moment.
_turns = [threading.RLock() for _ in range(64)]
# DuckDB's errors have no codes.
_LOCK_WORDS = (
    "Could not set lock",
    "File is already open in",
    "being used by another process",
    "different configuration",
)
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

    excludes_others = True

    def _open_file(self, *, writing: bool) -> "_Connection":
        return _Connection(self.path, writing=writing)

    def _explain(self, error: Exception) -> SinkError | None:
        if not isinstance(error, duckdb.Error):
            return None
        if isinstance(error, duckdb.ConstraintException | duckdb.ConversionException):
            return RowsRefused(f"a row was refused ({type(error).__name__})")
        message = str(error)
        if any(words in message for words in _LOCK_WORDS):
            return Locked(f"{LOCKED}: while one process writes a DuckDB file, no other may have it open")
        return next((SinkError(cause) for words, cause in _CAUSES.items() if words in message), None)


class _Connection(LocalDatabase[duckdb.DuckDBPyConnection]):
    types: ClassVar[Mapping[Type, str]] = {
        Type.TEXT: "VARCHAR",
        Type.INTEGER: "BIGINT",
        Type.FLOAT: "DOUBLE",
        Type.BOOLEAN: "BOOLEAN",
        Type.TIMESTAMP: "TIMESTAMPTZ",
        Type.JSON: "VARCHAR",  # its JSON type refuses lone surrogates
    }
    unindexed = (CHUNKS,)  # DuckDB keeps an index in memory, where this one would grow with the log
    indexes_results = False  # it scans a column fast enough, and an index would forbid most of ALTER TABLE
    timestamp_as_text = "strftime(make_timestamp(epoch_us({})), '%Y-%m-%dT%H:%M:%S.%fZ')"
    columns_query = """
        SELECT lower(table_name), column_name FROM duckdb_columns()
        WHERE database_name = current_database() AND schema_name = current_schema()
    """

    def __init__(self, path: str, *, writing: bool) -> None:
        if writing and not size_of(path):
            _create(path)
        super().__init__(path)
        self._writing, self._turn = writing, _turns[hash(path) % len(_turns)]
        self._reserved = FileLocks(path)  # holds the file while it is closed for a fork
        self._reopening = False
        self._cached_bytes = 0

    def _open(self) -> duckdb.DuckDBPyConnection:
        if not (self._writing or size_of(self._path)):  # DuckDB takes no empty file
            return duckdb.connect()
        # Without a lock file, no other writer is at work, and a file that is not ours must not get one.
        guarded = self._writing and not self._reopening and os.path.exists(f"{self._path}-lock")
        with self._turn, _holding_file(self._path) if guarded else nullcontext():
            try:
                return duckdb.connect(self._path, read_only=not self._writing)
            except duckdb.ConnectionException:
                if self._writing:
                    raise
                return duckdb.connect(self._path)  # this process has it open for writing, and must share that

    def _shut(self) -> None:
        with self._delays_forks, self._turn:
            super()._shut()

    def _before_fork(self) -> None:
        self._reopening = self._writing and self._opened is not None
        if self._reopening:
            self._reserved.take(WHOLE_STORE)
        self._shut()

    def _after_fork_in_parent(self) -> None:
        try:
            if self._reopening:
                self._opened = self._open()
        finally:
            self._reopening = False
            self._reserved.release_all()

    def prepare(self) -> Locks:
        if not self.is_current():
            with self.transaction():
                self.upgrade()
        return self._locks

    def commit(self, changes: list[Change]) -> None:
        super().commit([self._write_large_sets_ahead(change) for change in changes])

    def _write_large_sets_ahead(self, change: Change) -> Change:
        """A transaction takes thrice its size in memory. A crash leaves these rows to be replaced, like any rerun's."""
        rest = dict(change.derived)
        for table, rows in change.derived.items():
            if len(rows) > 1 and len(parts := list(slices(table, rows))) > _MOST_SLICES and self._is_running(change):
                with self.transaction():
                    self.query(f"DELETE FROM {table.name} WHERE stream_id = ?", [change.stream_id])
                for part in parts:
                    with self.transaction():
                        self.insert(table, part)
                del rest[table]
        return attrs.evolve(change, derived=rest)

    def _is_running(self, change: Change) -> bool:
        return bool(self.query(f"FROM {STREAMS.name} WHERE stream_id = ? AND revision IS NULL", [change.stream_id]))

    def _keep_large_rows_apart(self) -> None:
        """A checkpoint merges row groups of up to 122,880 rows in memory, however large the rows are."""
        size = size_of(self._path) + size_of(f"{self._path}.wal")
        if size > _LARGE_FILE and size > _LARGE_ROW * self.query("SELECT count(*) FROM chunks")[0][0]:
            self.query("SET max_vacuum_tasks = 0")

    def _drop_cache(self) -> None:
        """DuckDB keeps what it has written in memory, up to most of the machine's. A fixed limit could fail a row."""
        if self.query("FROM duckdb_connection_count()") == [(1,)]:  # else the settings are also the user's
            with suppress(duckdb.OutOfMemoryException):
                self.query("CHECKPOINT; SET memory_limit = '32MB'")
            self.query("RESET memory_limit")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._db(), self._turn:
            if self.version == FORMAT_VERSION:
                self._keep_large_rows_apart()
            create_private(f"{self._path}.wal")  # DuckDB would make it readable by all, anew after each checkpoint
            with super().transaction():
                yield
            if self._cached_bytes > _MOST_CACHED_BYTES:
                self._cached_bytes = 0
                self._drop_cache()

    def insert_columns(self, table: Table, columns: Columns) -> None:
        rows = arrow_columns(table, columns)
        self._cached_bytes += rows.nbytes
        with self._db() as db:
            db.register("ssepipe_rows", rows)
            db.execute(f"INSERT INTO {table.name} ({column_list(table.names)}) FROM ssepipe_rows")
            db.unregister("ssepipe_rows")

    def last_seqs(self, stream_ids: list[str]) -> list[Row]:
        return self._where_in("SELECT stream_id, max(seq) FROM chunks WHERE stream_id", stream_ids, "GROUP BY 1")

    def arrow(self, table: Table, stream_ids: Collection[str] | None = None) -> pa.Table:
        if table.since > self.version:
            return super().arrow(table, stream_ids)
        sql = self.select(table, timestamp="{}")
        with self._db() as db:
            if stream_ids is not None:
                db.register("ssepipe_ids", pa.table({"id": pa.array(list(stream_ids), pa.string())}))
                sql += " WHERE stream_id IN (FROM ssepipe_ids)"
            rows: pa.Table = db.sql(sql).to_arrow_table()
        return rows.rename_columns(table.names).cast(arrow_schema(table))

    def erase_deleted(self) -> None:
        """DuckDB leaves deleted rows in its blocks, so the database is copied into a new file."""
        with self._db() as db, self._turn, _holding_file(self._path), _draft_beside(self._path) as draft:
            if self.query("FROM duckdb_connection_count()") != [(1,)]:
                raise Locked(LOCKED)
            source, quoted = self.query("SELECT current_database()")[0][0].replace('"', '""'), draft.replace("'", "''")
            db.execute(f"""CHECKPOINT; ATTACH '{quoted}' AS ssepipe_draft;
                COPY FROM DATABASE "{source}" TO ssepipe_draft; DETACH ssepipe_draft""")
            self._shut()
            shutil.copymode(self._path, draft)
            os.replace(draft, self._path)


def _create(path: str) -> None:
    with _draft_beside(path) as draft:
        duckdb.connect(draft).close()
        os.chmod(draft, 0o600)
        with _holding_file(path):
            if not size_of(path):
                with suppress(FileNotFoundError):
                    os.remove(f"{path}.wal")  # of a file that has been deleted: DuckDB would replay it into this one
                os.replace(draft, path)


@contextmanager
def _draft_beside(path: str) -> Iterator[str]:
    """DuckDB takes no empty file, and makes its own readable by all. So a new one is made in a private folder."""
    with tempfile.TemporaryDirectory(prefix=".ssepipe-", dir=os.path.dirname(path)) as folder:
        yield os.path.join(folder, "new.duckdb")


@contextmanager
def _holding_file(path: str) -> Iterator[None]:
    """Keeps other writers from opening the file, also while DuckDB's own lock is not held."""
    locks = FileLocks(path)
    if not locks.take(WHOLE_STORE):
        raise Locked(LOCKED)
    try:
        yield
    finally:
        locks.release_all()
