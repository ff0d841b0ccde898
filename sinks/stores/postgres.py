"""PostgreSQL."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

from ssepipe.operators.values.errors import SinkError, UsageError
from ssepipe.operators.values.extras import needs_extra
from ssepipe.sinks.forks import ForkAware
from ssepipe.sinks.stores.connection import Connection, ConnectionLost, Locked, Locks, RowsRefused, Unavailable
from ssepipe.sinks.stores.file_locks import WHOLE_STORE, lock_number
from ssepipe.sinks.stores.sql import ALL_TABLES, SqlConnection, column_list
from ssepipe.sinks.stores.store import TIMEOUT, Store
from ssepipe.sinks.tables import Columns, Row, Table, Type

with needs_extra("postgres"):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
    from psycopg.types.string import TextLoader

# Without these, either side would take hours to notice that the other's machine is gone.
_CLIENT_DEFAULTS = {"keepalives_idle": 20, "keepalives_interval": 5, "keepalives_count": 4, "tcp_user_timeout": 60_000}
_SERVER_SETTINGS = {"tcp_keepalives_idle": "20", "tcp_keepalives_interval": "5", "tcp_keepalives_count": "4"}
_SCHEME = re.compile(r"\Apostgres(ql)?(\+\w+)?://", re.IGNORECASE)  # SQLAlchemy's URLs name a driver too
# An error while connecting has no code.
_RESTARTING = re.compile("refused|No such file|closed the connection|reset by peer|terminating|database system is")
_BACKEND = "pid || ' ' || extract(epoch FROM backend_start)"  # a process id alone may be used again
_LOST = "the connection to the database was lost"
_CAUSES = {
    "53100": "the database's disk is full",
    "53200": "the server is out of memory, or of locks (max_locks_per_transaction)",
    "42501": "permission denied",
    "25006": "the database is read-only",
    "3F000": "no schema of the search_path exists",
}


class PostgreSQL(Store):
    """Exactly once, in the first schema of the connection's `search_path`."""

    def __init__(self, url: str, *, timeout: float = TIMEOUT, outage: float = 60.0) -> None:
        """
        Args:
            url: A libpq URL or connection string.
            timeout: The seconds to wait for a first connection, or for a table that is locked.
            outage: The seconds for which a lost connection is made again before its streams fail.
        """
        self.outage = outage
        try:
            self._settings: dict[str, Any] = conninfo_to_dict(_SCHEME.sub("postgresql://", url))
        except psycopg.Error:
            raise UsageError("the PostgreSQL URL is not valid") from None  # libpq's message quotes it
        host, port, database = (str(self._settings.get(key, "")) for key in ("host", "port", "dbname"))
        # An unescaped @ or / in a password leaves pieces of it in these fields.
        if "://" in url and ("@" in f"{host}{port}{database}" or port.strip("0123456789,")):
            raise UsageError("the PostgreSQL URL is not valid: percent-encode any @ or / in its password")
        # Stores are told apart by name, and two schemas of one database are two stores.
        schemas = re.search(r"search_path=\S+", str(self._settings.get("options", "")))
        name = f"postgresql://{host}{port and ':'}{port}/{database}"
        super().__init__(f"{name}?{schemas[0]}" if schemas else name, timeout)

    def connect(self, *, writing: bool) -> "_Connection":
        defaults: dict[str, Any] = {**_CLIENT_DEFAULTS, "fallback_application_name": "ssepipe"}
        if "PGCONNECT_TIMEOUT" not in os.environ:
            defaults["connect_timeout"] = max(int(self.timeout), 2)
        try:
            return _Connection({**defaults, **self._settings, "client_encoding": "utf8"}, self.timeout)
        except psycopg.OperationalError as error:  # no row has been sent, and libpq names no password
            cause = " ".join(str(error).partition("\n")[0].split())
            raise (Unavailable if _RESTARTING.search(cause) else SinkError)(cause) from error

    def _explain(self, error: Exception) -> SinkError | None:
        if not isinstance(error, psycopg.Error):
            return None
        state = error.sqlstate or ""
        if isinstance(error, psycopg.DataError | psycopg.IntegrityError) or state.startswith("54"):
            return RowsRefused(f"a row was refused ({type(error).__name__})")
        if state == "55P03":
            return Locked("another program has locked a table")
        if state.startswith(("08", "57P")) or (not state and isinstance(error, psycopg.OperationalError)):
            return ConnectionLost(_LOST)
        return SinkError(_CAUSES[state]) if state in _CAUSES else None


class _Connection(SqlConnection, ForkAware):
    types: ClassVar[Mapping[Type, str]] = {
        Type.TEXT: "text",
        Type.INTEGER: "bigint",
        Type.FLOAT: "double precision",
        Type.BOOLEAN: "boolean",
        Type.TIMESTAMP: "timestamptz",
        Type.JSON: "json",  # jsonb refuses NULs and lone surrogates, and would not keep the text as sent
    }
    begin = "BEGIN ISOLATION LEVEL READ COMMITTED"  # whoever waited for a lock must see what its holder wrote
    timestamp_as_text = """to_char({} AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')"""
    columns_query = """
        SELECT relname, attname FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
        WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema()) AND relkind <> 'i'
    """

    def __init__(self, settings: dict[str, Any], timeout: float) -> None:
        ForkAware.__init__(self)
        with self._delays_forks:
            self._db: psycopg.Connection[Row] = psycopg.connect(autocommit=True, **settings)
        self._db.adapters.register_loader("json", TextLoader)
        self._timeout = timeout

    def _after_fork_in_child(self) -> None:
        """The server keeps a session, with its locks, for as long as any process has its socket open."""
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), self._db.fileno(), inheritable=False)

    @cached_property
    def _schema(self) -> str:
        return str(self.query("SELECT current_schema()")[0][0])

    def prepare(self) -> Locks:
        settings = {**_SERVER_SETTINGS, "lock_timeout": f"{max(int(self._timeout * 1000), 1)}ms"}
        calls = ", ".join(f"set_config('{name}', '{value}', false)" for name, value in settings.items())
        own_session = "pg_stat_activity WHERE pid = pg_backend_pid()"
        self._backend = self.query(f"SELECT {_BACKEND}, {calls} FROM {own_session}")[0][0]
        if not self.is_current():
            with self.transaction():
                self.query("SELECT pg_advisory_xact_lock(?)", [self._lock_number(WHOLE_STORE)])
                self.upgrade()
        return self

    def take(self, stream_id: str) -> bool:
        return bool(self.query("SELECT pg_try_advisory_lock(?)", [self._lock_number(stream_id)])[0][0])

    def release(self, stream_id: str) -> None:
        self.query("SELECT pg_advisory_unlock(?)", [self._lock_number(stream_id)])

    def is_being_written(self, stream_id: str) -> bool:
        return not self.query("SELECT pg_try_advisory_xact_lock_shared(?)", [self._lock_number(stream_id)])[0][0]

    def check(self) -> None:
        self.query("SELECT 1")

    def take_over_from(self, lost: Connection) -> None:
        assert isinstance(lost, _Connection)
        if self.query(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {_BACKEND} = ?", [lost._backend]):
            raise Unavailable("the server has not ended the lost session yet")

    def erase_deleted(self) -> None:
        self.query(f"VACUUM {', '.join(table.name for table in ALL_TABLES)}")

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        cursor = self._db.execute(sql.replace("?", "%s"), parameters or None)
        return cursor.fetchall() if cursor.description else []

    def insert_columns(self, table: Table, columns: Columns) -> None:
        with self._db.cursor().copy(f"COPY {table.name} ({column_list(table.names)}) FROM STDIN") as copy:
            for row in zip(*columns, strict=True):
                copy.write_row(row)

    def close(self) -> None:
        self._db.close()

    def _lock_number(self, stream_id: str) -> int:
        return lock_number(f"{self._schema}\0{stream_id}")
