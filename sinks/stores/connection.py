"""What a store needs of the place where its tables are."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

import attrs

from ssepipe.operators.errors import SinkError
from ssepipe.operators.info import StreamInfo
from ssepipe.operators.tables import Columns, Row, Table
from ssepipe.sinks.protocol import Stored


class Locked(SinkError):
    """Another program holds the whole store."""


class RowsRefused(SinkError):
    """The store works, but would not take some row."""


@attrs.define
class Change:
    """What one stream adds to the next commit."""

    stream_id: str
    chunks: Columns = attrs.Factory(list)
    # If the info has changed: its JSON, and the rows that replace all of the stream's in the derived tables.
    info: str | None = None
    derived: dict[Table, list[Row]] = attrs.Factory(dict)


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
        """All of them durably, or none."""

    @abstractmethod
    def close(self) -> None: ...
