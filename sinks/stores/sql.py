"""The tables in an SQL database. A driver supplies the connection, the types and its fastest insert."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any, ClassVar

from ssepipe.operators.values import json_text
from ssepipe.operators.values.errors import SinkError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.sinks.base import Stored
from ssepipe.sinks.stores.connection import Change, Connection, charged_once, charged_runs, check_version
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
from ssepipe.sinks.tables.ledger import LEDGER_COLUMNS

FORMAT = Table("ssepipe_format", "The format.", ("version",), (Column("version", Type.INTEGER, "Its version."),))
STREAMS = Table(
    "ssepipe_streams",
    "What it takes, besides the log, to resume a stream.",
    ("stream_id",),
    (Column("stream_id", Type.TEXT, "The stream."), Column("info", Type.JSON, "Its `StreamInfo`.")),
)
_TABLES = (FORMAT, STREAMS, *TABLES)
_MOST_PARAMETERS = 500
_CHARGES = ", ".join(name if name in LEDGER_COLUMNS else "NULL" for name in RESULTS.names)


def column_list(names: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def placeholders(count: int) -> str:
    return ", ".join("?" * count)


class SqlConnection(Connection):
    types: ClassVar[Mapping[Type, str]]
    unindexed: ClassVar[tuple[Table, ...]] = ()
    indexes_runs: ClassVar[bool] = True
    begin: ClassVar[str] = "BEGIN"
    # Selects the name of each table or view in the schema that is written to, with each of its columns.
    columns_query: ClassVar[str]

    @abstractmethod
    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        """Run a statement, with `?` for each parameter."""

    @abstractmethod
    def insert_columns(self, table: Table, columns: Columns) -> None: ...

    def insert(self, table: Table, rows: Sequence[Row]) -> None:
        if rows:
            self.insert_columns(table, table.transposed(rows))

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
        return FORMAT not in self.missing_tables()

    def missing_tables(self) -> list[Table]:
        found: dict[str, set[str]] = {}
        for name, column in self.query(self.columns_query):
            found.setdefault(name, set()).add(column)
        versions = []
        if "version" in found.get(FORMAT.name, ()):
            versions = [version for (version,) in self.query(f"SELECT version FROM {FORMAT.name}")]
        for version in versions:
            check_version(version)
        for table in _TABLES:
            if table.name in found and not (versions and found[table.name].issuperset(table.names)):
                raise SinkError(f"it has a table named {table.name!r} that is not ssepipe's, and was left untouched")
        return [table for table in _TABLES if table.name not in found]

    def create_missing_tables(self) -> None:
        """Call it in a transaction that keeps other processes from doing the same."""
        for table in self.missing_tables():
            parts = [f'"{c.name}" {self.types[c.type]}{" NOT NULL" * (c.name in table.key)}' for c in table.columns]
            if table not in self.unindexed:
                parts.append(f"PRIMARY KEY ({column_list(table.key)})")
            self.query(f"CREATE TABLE {table.name} ({', '.join(parts)})")
            if table is RESULTS and self.indexes_runs:
                self.query("CREATE INDEX ssepipe_results_by_run ON results (run_id)")
            if table is FORMAT:
                self.insert(FORMAT, [(FORMAT_VERSION,)])

    def streams(self) -> list[StreamInfo]:
        return [_info(text) for (text,) in self.query(f"SELECT info FROM {STREAMS.name}")]

    def find(self, stream_id: str) -> Stored | None:
        rows = self.query(f"SELECT info FROM {STREAMS.name} WHERE stream_id = ?", [stream_id])
        return Stored(_info(rows[0][0]), self._count(stream_id)) if rows else None

    def _count(self, stream_id: str) -> int:
        """The log is the position, so the two cannot disagree."""
        last = self.query("SELECT max(seq) FROM chunks WHERE stream_id = ?", [stream_id])[0][0]
        return 0 if last is None else int(last) + 1

    def chunks(self, stream_id: str, seq: int, limit: int) -> Sequence[Row]:
        sql = f"SELECT {column_list(CHUNKS.names)} FROM chunks WHERE stream_id = ? AND seq >= ? AND seq < ?"
        return self.query(f"{sql} ORDER BY seq", [stream_id, seq, seq + limit])

    def commit(self, changes: list[Change]) -> None:
        with self.transaction():
            if growing := [change.chunks for change in changes if change.chunks]:
                self.insert_columns(CHUNKS, [list(chain.from_iterable(cells)) for cells in zip(*growing, strict=True)])
            changed = [(change.stream_id, change.info) for change in changes if change.info]
            self._where_in(f"DELETE FROM {STREAMS.name} WHERE stream_id", [stream_id for stream_id, _ in changed])
            self.insert(STREAMS, changed)
            self._replace_sets([change for change in changes if change.derived])

    def _replace_sets(self, changes: list[Change]) -> None:
        for table in RESULT_TABLES:
            self._where_in(f"DELETE FROM {table.name} WHERE stream_id", [change.stream_id for change in changes])
            if table is not RESULTS:
                self.insert(table, [row for change in changes for row in change.derived.get(table, ())])
        if runs := charged_runs(changes):
            self.exclude_other_writers()
        self.insert(
            RESULTS, charged_once(changes, self._where_in(f"SELECT {_CHARGES} FROM results WHERE run_id", runs))
        )

    def exclude_other_writers(self) -> None:
        """Until the transaction ends. Most drivers do so for every transaction."""

    def _where_in(self, sql: str, values: list[str]) -> list[Row]:
        parts = (values[start : start + _MOST_PARAMETERS] for start in range(0, len(values), _MOST_PARAMETERS))
        return [row for part in parts for row in self.query(f"{sql} IN ({placeholders(len(part))})", part)]


def _info(text: str) -> StreamInfo:
    return StreamInfo.from_dict(json_text.parse(text.encode()))
