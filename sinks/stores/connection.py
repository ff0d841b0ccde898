"""What a store needs of the place where its tables are."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import attrs

from ssepipe.operators.values.errors import SinkError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.sinks.base import Stored
from ssepipe.sinks.tables import FORMAT_VERSION, RESULTS, Columns, Row, Table, Type
from ssepipe.sinks.tables.ledger import Ledger, charged_run
from ssepipe.sinks.tables.values import cell

if TYPE_CHECKING:
    import pyarrow as pa

FIRST_REVISION = 1  # that of the streams which a migration finds


class Unavailable(SinkError):
    """The store cannot be used just now, but waiting may help."""


class Locked(Unavailable):
    """Another program holds the whole store."""


class ConnectionLost(Unavailable):
    """The connection is gone, and its locks with it. A commit that was under way may have gone through."""


class RowsRefused(SinkError):
    """The store works, but would not take some row."""


class NoStore(SinkError):
    """Nothing has been written here yet."""


@attrs.define
class Change:
    """What one stream adds to the next commit."""

    stream_id: str
    chunks: Columns = attrs.Factory(list)
    info: str | None = None  # its JSON, if it has changed
    # These rows replace all of the stream's in their tables. Unless it is empty, it has `results`.
    derived: dict[Table, list[Row]] = attrs.Factory(dict)
    stopped: bool = False  # if not, `derived` holds at most a row of `results` that says so


class Revisions(NamedTuple):
    """A store counts the commits in which streams stop. Each stream has the count at which it did, or None."""

    latest: int
    by_stream: dict[str, int | None]


def info_json(info: StreamInfo) -> str:
    """A stream's info as a store keeps it."""
    text: str = cell(Type.JSON, info.to_dict())
    return text


def charged_runs(changes: list[Change]) -> list[str]:
    """The runs whose cost the changes hold."""
    return list({run for change in changes if (run := charged_run(change.derived[RESULTS][0]))})


def charged_once(changes: list[Change], others: Iterable[Row]) -> list[Row]:
    """Each change's row of `results`, without the cost that the store's other rows count already."""
    ledger = Ledger()
    for row in others:
        ledger.add(row)
    return [ledger.add_rest(change.derived[RESULTS][0]) for change in changes]


def check_version(version: int) -> None:
    """Refuse a format that this release does not know."""
    if not 1 <= version <= FORMAT_VERSION:
        raise SinkError(f"it has format version {version}, and this release knows {FORMAT_VERSION}: upgrade ssepipe")


class Locks(Protocol):
    """One lock for each stream. They all go with the connection, or with the process."""

    def take(self, stream_id: str) -> bool:
        """False if someone else has it."""

    def release(self, stream_id: str) -> None:
        """Give up a lock that was taken."""


class Connection(ABC):
    """One thread at a time may use it. A reader calls `holds_store` first, and a writer `prepare`."""

    @abstractmethod
    def holds_store(self) -> bool:
        """Whether there is a store here yet. Refuses tables that are not ours, and changes nothing."""

    @abstractmethod
    def streams(self) -> list[StreamInfo]:
        """Every stream, in any order."""

    @abstractmethod
    def find_many(self, stream_ids: Collection[str]) -> dict[str, Stored]:
        """Those of the streams that it holds."""

    def find(self, stream_id: str) -> Stored | None:
        """One stream, if it holds it."""
        return self.find_many([stream_id]).get(stream_id)

    @abstractmethod
    def in_thread(self, thread_id: str) -> Collection[str]:
        """The ids of a thread's streams."""

    @abstractmethod
    def chunks(self, stream_id: str, seq: int, limit: int) -> Sequence[Row]:
        """At most `limit` rows of a stream's log, in order."""

    @abstractmethod
    def columns(self, table: Table, stream_ids: Collection[str] | None = None) -> Columns:
        """The cells of some streams or of all, in any order. `table` may have fewer columns than the stored one."""

    def arrow(self, table: Table, stream_ids: Collection[str] | None = None) -> "pa.Table":
        """The same as an Arrow table."""
        from ssepipe.sinks.tables.arrow import arrow_columns

        return arrow_columns(table, self.columns(table, stream_ids))

    @abstractmethod
    def revisions(self) -> Revisions:
        """No stream that stopped by `latest` is missing."""

    @abstractmethod
    def is_being_written(self, stream_id: str) -> bool:
        """Whether anyone holds the stream's lock."""

    @abstractmethod
    def prepare(self) -> Locks:
        """Get ready to write: make or migrate the tables, and repair what a crash left."""

    @abstractmethod
    def commit(self, changes: list[Change]) -> None:
        """Durably. After a failure, each stream is one that a rerun can resume."""

    @abstractmethod
    def delete(self, stream_ids: Collection[str]) -> None:
        """Remove streams whose locks are held. Their bytes may stay in the files until `erase_deleted`."""

    @abstractmethod
    def erase_deleted(self) -> None:
        """Leave nothing of deleted rows in the files. Only `close` may follow."""

    def check(self) -> None:  # noqa: B027 (only a connection to a server can be lost)
        """Raise `ConnectionLost` if it has been."""

    def take_over_from(self, lost: "Connection") -> None:  # noqa: B027
        """Raise `Unavailable` until the server has ended the session of a lost connection."""

    @abstractmethod
    def close(self) -> None:
        """Disconnect, and release the locks."""
