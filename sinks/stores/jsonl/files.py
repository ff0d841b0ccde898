"""Plain file operations."""

import os
from collections.abc import Iterable

from ssepipe.sinks.files import owner_only


def read_at(path: str, start: int, size: int) -> bytes:
    with open(path, "rb") as file:
        file.seek(start)
        return file.read(size)


def line_at(path: str, start: int) -> bytes:
    with open(path, "rb") as file:
        file.seek(start)
        return file.readline()


def write_from(path: str, start: int, pieces: Iterable[bytes]) -> None:
    """Durably make `pieces` the end of the file, in place of whatever follows `start`."""
    with open(path, "ab", opener=owner_only) as file:
        if file.tell() != start:
            file.truncate(start)
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())
