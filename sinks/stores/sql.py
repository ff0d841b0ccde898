"""The tables in an SQL database. A driver supplies the connection, the types and its fastest insert."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any, ClassVar

from ssepipe.operators.values import json_text
from ssepipe.operators.values.errors import SinkError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.sinks.base import Stored
from ssepipe.sinks.stores.connection import (
    FIRST_REVISION,
    Change,
    Connection,
    Revisions,
    charged_once,
    charged_runs,
    check_version,
)
from ssepipe.sinks.tables import (
    CHUNKS,
    FORMAT_VERSION,
    RESULT_TABLES,
    RESULTS,
    TABLES,
    Column,
    Columns,
    Row,
    Table,
    Type,
)
from ssepipe.sinks.tables.groups import groups_of, slices
from ssepipe.sinks.tables.ledger import LEDGER_COLUMNS

FORMAT = Table(
    "ssepipe_format",
    "The format.",
    ("version",),
    (Column("version", Type.INTEGER, "Its version."), Column("revision", Type.INTEGER, "The latest revision.", 2)),
)
STREAMS = Table(
    "ssepipe_streams",
    "What it takes, besides the log, to resume a stream.",
    ("stream_id",),
    (
        Column("stream_id", Type.TEXT, "The stream."),
        Column("info", Type.JSON, "Its `StreamInfo`."),
        Column("revision", Type.INTEGER, "The revision in which it stopped. Null while it runs.", 2),
    ),
)
ALL_TABLES = (FORMAT, STREAMS, *TABLES)
_MOST_PARAMETERS = 500
_CHARGES = ", ".join(name if name in LEDGER_COLUMNS else "NULL" for name in RESULTS.names)


def column_list(names: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def placeholders(count: int) -> str:
    return ", ".join("?" * count)


class SqlConnection(Connection):
    types: ClassVar[Mapping[Type, str]]
    unindexed: ClassVar[tuple[Table, ...]] = ()
    indexes_results: ClassVar[bool] = True
    begin: ClassVar[str] = "BEGIN"
    # Selects the name of each table or view in the schema that is written to, with each of its columns.
    columns_query: ClassVar[str]
    timestamp_as_text: ClassVar[str] = "{}"  # an expression that gives the cell as it was written
    version = 0  # of the format, as last seen; 0 while there is no store

    @abstractmethod
    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        """Run a statement, with `?` for each parameter."""

    @abstractmethod
    def insert_columns(self, table: Table, columns: Columns) -> None: ...

    def insert(self, table: Table, rows: Sequence[Row]) -> None:
        """In slices, since a driver makes copies of what it is given."""
        for part in slices(table, rows):
            self.insert_columns(table, table.transposed(part))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.query(self.begin)
        try:
            yield
            self.query("COMMIT")
        except BaseException:
            with suppress(Exception):  # some errors have ended the transaction already
                self.query("ROLLBACK")
            raise

    def holds_store(self) -> bool:
        self.inspect()
        return self.version > 0

    def inspect(self) -> dict[str, set[str]]:
        """Learn the format version, and refuse tables that are not ours. Returns the columns of each table."""
        found, self.version = self._columns(), 0
        if "version" in found.get(FORMAT.name, ()):
            for (version,) in self.query(f"SELECT version FROM {FORMAT.name}"):
                check_version(version)
                self.version = version
            found = self._columns()  # another process may have migrated it just now
        for table in ALL_TABLES:
            if table.name not in found or 0 < self.version < table.since:
                continue
            if not (self.version and found[table.name].issuperset(table.names_in(self.version))):
                raise SinkError(f"it has a table named {table.name!r} that is not ssepipe's, and was left untouched")
        return found

    def _columns(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for name, column in self.query(self.columns_query):
            found.setdefault(name, set()).add(column.lower())
        return found

    def is_current(self) -> bool:
        """Whether it has every table, in this release's format."""
        return self.inspect().keys() >= {table.name for table in ALL_TABLES} and self.version == FORMAT_VERSION

    def upgrade(self) -> None:
        """Add the tables and columns that are missing. Call it in a transaction that keeps other writers out."""
        found = self.inspect()
        for table in ALL_TABLES:
            if table.name not in found:
                self._create(table)
                continue
            for column in table.columns[len(table.names_in(self.version)) :]:
                if table.since > self.version or column.name in found[table.name]:
                    name = table.name if table.since > self.version else f"{table.name}.{column.name}"
                    raise SinkError(f"format {FORMAT_VERSION} needs the name {name!r}: rename yours first")
                self.query(f"ALTER TABLE {table.name} ADD COLUMN {self._declaration(table, column)}")
        for name in ("run", "thread") if self.indexes_results else ():
            self.query(f"CREATE INDEX IF NOT EXISTS ssepipe_results_by_{name} ON results ({name}_id)")
        if not self.version:
            self.insert(FORMAT, [(FORMAT_VERSION, 0)])
        elif self.version < FORMAT_VERSION:
            self.query(f"UPDATE {STREAMS.name} SET revision = {FIRST_REVISION}")
            self.query(f"DELETE FROM {FORMAT.name}")
            self.insert(FORMAT, [(FORMAT_VERSION, FIRST_REVISION)])
        self.version = FORMAT_VERSION

    def _create(self, table: Table) -> None:
        parts = [self._declaration(table, column) for column in table.columns]
        if table not in self.unindexed:
            parts.append(f"PRIMARY KEY ({column_list(table.key)})")
        self.query(f"CREATE TABLE {table.name} ({', '.join(parts)})")

    def _declaration(self, table: Table, column: Column) -> str:
        return f'"{column.name}" {self.types[column.type]}{" NOT NULL" * (column.name in table.key)}'

    def select(self, table: Table, timestamp: str | None = None) -> str:
        """The start of a query for rows. A column that the store's format lacks is null."""
        held, formats = table.names_in(self.version), {Type.TIMESTAMP: timestamp or self.timestamp_as_text}
        cells = (formats.get(c.type, "{}").format(f'"{c.name}"') if c.name in held else "NULL" for c in table.columns)
        return f"SELECT {', '.join(cells)} FROM {table.name}"

    def streams(self) -> list[StreamInfo]:
        return [_info(text) for (text,) in self.query(f"SELECT info FROM {STREAMS.name}")]

    def find_many(self, stream_ids: Collection[str]) -> dict[str, Stored]:
        # The info first: once that says that a stream has stopped, its log is whole.
        infos = self._where_in(f"SELECT stream_id, info FROM {STREAMS.name} WHERE stream_id", stream_ids)
        last: dict[str, int] = dict(self.last_seqs([stream_id for stream_id, _ in infos]))
        return {name: Stored(_info(text), 0 if last.get(name) is None else last[name] + 1) for name, text in infos}

    def last_seqs(self, stream_ids: list[str]) -> list[Row]:
        """Pairs of a stream's id and the last `seq` in its log."""
        last = "SELECT max(seq) FROM chunks WHERE chunks.stream_id = s.stream_id"
        return self._where_in(f"SELECT stream_id, ({last}) FROM {STREAMS.name} s WHERE stream_id", stream_ids)

    def in_thread(self, thread_id: str) -> Collection[str]:
        return [name for (name,) in self.query("SELECT stream_id FROM results WHERE thread_id = ?", [thread_id])]

    def chunks(self, stream_id: str, seq: int, limit: int) -> Sequence[Row]:
        if self.version < FORMAT_VERSION:  # a writer may have migrated it since
            self.inspect()
        where = "WHERE stream_id = ? AND seq >= ? AND seq < ? ORDER BY seq"
        return self.query(f"{self.select(CHUNKS)} {where}", [stream_id, seq, seq + limit])

    def columns(self, table: Table, stream_ids: Collection[str] | None = None) -> Columns:
        if table.since > self.version:
            return table.transposed([])
        sql = self.select(table)
        return table.transposed(
            self.query(sql) if stream_ids is None else self._where_in(f"{sql} WHERE stream_id", stream_ids)
        )

    def revisions(self) -> Revisions:
        if not self.version:
            return Revisions(0, {})
        latest = self._revision()
        revision = "revision" if self.version > 1 else "NULL"
        return Revisions(latest, dict(self.query(f"SELECT stream_id, {revision} FROM {STREAMS.name}")))

    def delete(self, stream_ids: Collection[str]) -> None:
        with self.transaction():
            for table in (STREAMS, *TABLES):
                self._where_in(f"DELETE FROM {table.name} WHERE stream_id", stream_ids)

    def commit(self, changes: list[Change]) -> None:
        with self.transaction():
            if growing := [change.chunks for change in changes if change.chunks]:
                self.insert_columns(CHUNKS, [list(chain.from_iterable(cells)) for cells in zip(*growing, strict=True)])
            revision = self._next_revision() if any(change.stopped for change in changes) else None
            changed = [(c.stream_id, c.info, revision if c.stopped else None) for c in changes if c.info]
            self._where_in(f"DELETE FROM {STREAMS.name} WHERE stream_id", [row[0] for row in changed])
            self.insert(STREAMS, changed)
            self._replace_sets([change for change in changes if change.derived])

    def _next_revision(self) -> int:
        """The row stays locked until the commit, so revisions appear in order, and writers count costs in turn."""
        self.query(f"UPDATE {FORMAT.name} SET revision = revision + 1")
        return self._revision()

    def _revision(self) -> int:
        return int(self.query(self.select(FORMAT))[0][1] or 0)

    def _replace_sets(self, changes: list[Change]) -> None:
        for table in RESULT_TABLES:
            replaced = [change.stream_id for change in changes if table in change.derived]
            self._where_in(f"DELETE FROM {table.name} WHERE stream_id", replaced)
            if table is not RESULTS:
                self.insert(table, [row for change in changes for row in change.derived.get(table, ())])
        others = self._where_in(f"SELECT {_CHARGES} FROM results WHERE run_id", charged_runs(changes))
        self.insert(RESULTS, charged_once(changes, others))

    def _where_in(self, sql: str, values: Collection[str], rest: str = "") -> list[Row]:
        parts = groups_of(_MOST_PARAMETERS, values)
        return [row for part in parts for row in self.query(f"{sql} IN ({placeholders(len(part))}) {rest}", part)]


def _info(text: str) -> StreamInfo:
    return StreamInfo.from_dict(json_text.parse(text.encode()))
