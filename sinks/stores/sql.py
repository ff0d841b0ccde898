"""The tables in an SQL database. A driver supplies the connection, the types and its fastest insert."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any, ClassVar

from ssepipe.operators import json_text
from ssepipe.operators.errors import SinkError
from ssepipe.operators.info import StreamInfo
from ssepipe.operators.tables import CHUNKS, FORMAT_VERSION, RESULT_TABLES, TABLES, Column, Columns, Row, Table, Type
from ssepipe.sinks.protocol import Stored
from ssepipe.sinks.stores.connection import Change, Connection

FORMAT = Table("ssepipe_format", "The format.", ("version",), (Column("version", Type.INTEGER, "Its version."),))
STREAMS = Table(
    "ssepipe_streams",
    "What it takes, besides the log, to resume a stream.",
    ("stream_id",),
    (Column("stream_id", Type.TEXT, "The stream."), Column("info", Type.JSON, "Its `StreamInfo`.")),
)
_MOST_PARAMETERS = 500


def column_list(names: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def placeholders(count: int) -> str:
    return ", ".join("?" * count)


class SqlConnection(Connection):
    tables: ClassVar[tuple[Table, ...]] = (FORMAT, STREAMS, *TABLES)
    types: ClassVar[Mapping[Type, str]]
    unindexed: ClassVar[tuple[Table, ...]] = ()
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
        if versions and versions != [FORMAT_VERSION]:
            cause = f"it has format version {max(versions)}, and this release knows {FORMAT_VERSION}: upgrade ssepipe"
            raise SinkError(cause)
        for table in self.tables:
            if table.name in found and not (versions and found[table.name].issuperset(table.names)):
                raise SinkError(f"it has a table named {table.name!r} that is not ssepipe's, and was left untouched")
        return [table for table in self.tables if table.name not in found]

    def create_missing_tables(self) -> None:
        """Call it in a transaction that keeps other processes from doing the same."""
        for table in self.missing_tables():
            parts = [f'"{c.name}" {self.types[c.type]}{" NOT NULL" * (c.name in table.key)}' for c in table.columns]
            if table not in self.unindexed:
                parts.append(f"PRIMARY KEY ({column_list(table.key)})")
            self.query(f"CREATE TABLE {table.name} ({', '.join(parts)})")
            if table is FORMAT:
                self.insert(FORMAT, [(FORMAT_VERSION,)])

    def streams(self) -> list[StreamInfo]:
        return [_info(text) for (text,) in self.query(f"SELECT info FROM {STREAMS.name}")]

    def find(self, stream_id: str) -> Stored | None:
        rows = self.query(f"SELECT info FROM {STREAMS.name} WHERE stream_id = ?", [stream_id])
        return Stored(_info(rows[0][0]), self.count(stream_id)) if rows else None

    def count(self, stream_id: str) -> int:
        """The log is the position, so the two cannot disagree."""
        last = self.query("SELECT max(seq) FROM chunks WHERE stream_id = ?", [stream_id])[0][0]
        return 0 if last is None else int(last) + 1

    def chunks(self, stream_id: str, seq: int, limit: int) -> Sequence[Row]:
        sql = f"SELECT {column_list(CHUNKS.names)} FROM chunks WHERE stream_id = ? AND seq >= ? AND seq < ?"
        return self.query(f"{sql} ORDER BY seq", [stream_id, seq, seq + limit])

    def commit(self, changes: list[Change]) -> None:
        with self.transaction():
            if growing := [change for change in changes if change.chunks]:
                self.append_chunks(growing)
            if changed := [change for change in changes if change.info]:
                self._replace(STREAMS, changed, [(change.stream_id, change.info) for change in changed])
                self.replace_derived(changed)

    def append_chunks(self, changes: list[Change]) -> None:
        by_column = zip(*(change.chunks for change in changes), strict=True)
        self.insert_columns(CHUNKS, [list(chain.from_iterable(pieces)) for pieces in by_column])

    def replace_derived(self, changes: list[Change]) -> None:
        for table in RESULT_TABLES:
            self._replace(table, changes, [row for change in changes for row in change.derived.get(table, ())])

    def _replace(self, table: Table, changes: list[Change], rows: Sequence[Row]) -> None:
        for start in range(0, len(changes), _MOST_PARAMETERS):
            ids = [change.stream_id for change in changes[start : start + _MOST_PARAMETERS]]
            self.query(f"DELETE FROM {table.name} WHERE stream_id IN ({placeholders(len(ids))})", ids)
        self.insert(table, rows)


def _info(text: str) -> StreamInfo:
    return StreamInfo.from_dict(json_text.parse(text.encode()))
