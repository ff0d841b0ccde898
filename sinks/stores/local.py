"""What the stores in local files share."""

import os
from abc import abstractmethod
from contextlib import suppress
from pathlib import Path

from ssepipe.sinks.files.permissions import make_folder, owner_only
from ssepipe.sinks.stores.connection import Connection, NoStore
from ssepipe.sinks.stores.store import TIMEOUT, Store

LOCKED = "another program has locked the file"
DISK_FULL = "the disk is full"


class NoFile(NoStore):
    """There is not even an empty file."""


class LocalStore(Store):
    """A store in a file on a local disk."""

    def __init__(self, path: str | os.PathLike[str], *, timeout: float = TIMEOUT) -> None:
        """`timeout` is how many seconds to wait while another program has locked the file."""
        self.path = os.path.realpath(os.path.expanduser(path))
        super().__init__(self.path, timeout)

    def connect(self, *, writing: bool) -> Connection:
        if writing:
            make_folder(Path(self.path).parent)
        elif not os.path.lexists(self.path):
            raise NoFile("the file does not exist")
        return self._open_file(writing=writing)

    @abstractmethod
    def _open_file(self, *, writing: bool) -> Connection: ...


def create_private(path: str) -> None:
    """Make an empty file if there is none. One that exists is not opened: closing it would free a driver's locks."""
    with suppress(FileExistsError):
        os.close(owner_only(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL))


def size_of(path: str) -> int:
    try:
        return os.path.getsize(path)
    except FileNotFoundError:
        return 0
