"""What a store needs of the place where its tables are."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Protocol

import attrs

from ssepipe.operators.values.errors import SinkError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.sinks.base import Stored
from ssepipe.sinks.tables import FORMAT_VERSION, RESULTS, Columns, Row, Table
from ssepipe.sinks.tables.ledger import Ledger, charged_run

# A store counts the commits in which streams stop, and notes the count with each of those streams: their revision.
FIRST_REVISION = 1  # that of the streams which a migration finds


class Locked(SinkError):
    """Another program holds the whole store."""


class RowsRefused(SinkError):
    """The store works, but would not take some row."""


@attrs.define
class Change:
    """What one stream adds to the next commit."""

    stream_id: str
    chunks: Columns = attrs.Factory(list)
    info: str | None = None  # its JSON, if it has changed
    # Unless this is empty, these rows replace all of the stream's in the derived tables.
    derived: dict[Table, list[Row]] = attrs.Factory(dict)
    stopped: bool = False  # if not, `derived` holds at most a row of `results` that says so


def charged_runs(changes: list[Change]) -> list[str]:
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

    def take(self, stream_id: str) -> bool: ...

    def release(self, stream_id: str) -> None: ...


class Connection(ABC):
    @abstractmethod
    def prepare(self) -> Locks:
        """Get ready to write: make the tables, and repair what a crash left. Refuses tables that are not ours."""

    @abstractmethod
    def holds_store(self) -> bool:
        """Whether there is a store here yet. Refuses tables that are not ours, and changes nothing."""

    @abstractmethod
    def streams(self) -> list[StreamInfo]: ...

    @abstractmethod
    def find(self, stream_id: str) -> Stored | None: ...

    @abstractmethod
    def chunks(self, stream_id: str, seq: int, limit: int) -> Sequence[Row]: ...

    @abstractmethod
    def commit(self, changes: list[Change]) -> None:
        """Durably. After a failure, each stream is one that a rerun can resume."""

    @abstractmethod
    def close(self) -> None: ...
