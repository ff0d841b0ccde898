"""What the stores in local files share."""

import os
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from ssepipe.sinks.files.permissions import make_folder, owner_only
from ssepipe.sinks.forks import ForkAware
from ssepipe.sinks.stores.connection import Connection, NoStore
from ssepipe.sinks.stores.file_locks import FileLocks
from ssepipe.sinks.stores.sql import SqlConnection
from ssepipe.sinks.stores.store import TIMEOUT, Store
from ssepipe.sinks.tables import Row
from ssepipe.sinks.targets import real_path

LOCKED = "another program has locked the file"
DISK_FULL = "the disk is full"


class _Driver(Protocol):
    def execute(self, sql: str, parameters: Any, /) -> Any: ...

    def close(self) -> None: ...


Db = TypeVar("Db", bound=_Driver)


class NoFile(NoStore):
    """There is not even an empty file."""


class LocalStore(Store):
    """A store in a file on a local disk."""

    def __init__(self, path: str | os.PathLike[str], *, timeout: float = TIMEOUT) -> None:
        """`timeout` is how many seconds to wait while another program has locked the file."""
        self.path = real_path(path)
        super().__init__(self.path, timeout)

    def connect(self, *, writing: bool) -> Connection:
        if writing:
            make_folder(Path(self.path).parent)
        elif not os.path.lexists(self.path):
            raise NoFile("the file does not exist")
        return self._open_file(writing=writing)

    @abstractmethod
    def _open_file(self, *, writing: bool) -> Connection: ...


class LocalDatabase(SqlConnection, ForkAware, Generic[Db]):
    """A database that runs in this process. It is closed during a fork, since no such driver survives one."""

    def __init__(self, path: str) -> None:
        ForkAware.__init__(self)
        self._path, self._locks = path, FileLocks(path)
        self._opened: Db | None = None

    @abstractmethod
    def _open(self) -> Db:
        """The driver's connection, ready for use."""

    @contextmanager
    def _db(self) -> Iterator[Db]:
        with self._delays_forks:
            self._opened = self._opened or self._open()
            yield self._opened

    def _shut(self) -> None:
        with self._delays_forks:
            db, self._opened = self._opened, None
            if db:
                db.close()

    def _before_fork(self) -> None:
        self._shut()

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        with self._db() as db:
            rows: list[Row] = db.execute(sql, parameters).fetchall()
        return rows

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._db(), super().transaction():
            yield

    def is_being_written(self, stream_id: str) -> bool:
        return self._locks.is_taken(stream_id)

    def close(self) -> None:
        try:
            self._shut()
        finally:
            self._locks.release_all()


def create_private(path: str) -> None:
    """Make an empty file if there is none. One that exists is not opened: closing it would free a driver's locks."""
    with suppress(FileExistsError):
        os.close(owner_only(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL))


def size_of(path: str) -> int:
    try:
        return os.path.getsize(path)
    except FileNotFoundError:
        return 0
