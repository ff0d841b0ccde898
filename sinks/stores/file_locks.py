"""A lock for each stream of a local store: one byte of one file, which the system frees when the process dies."""

import errno
import hashlib
import os
import sys
import threading

import attrs

from ssepipe.sinks.files.permissions import owner_only
from ssepipe.sinks.forks import in_each_child

WHOLE_STORE = "\0"  # no stream has this name

if sys.platform == "win32":
    import msvcrt

    def _set_lock(descriptor: int, place: int, *, held: bool) -> None:
        os.lseek(descriptor, place, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if held else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _set_lock(descriptor: int, place: int, *, held: bool) -> None:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if held else fcntl.LOCK_UN, 1, place)


def lock_number(name: str) -> int:
    """62 bits that stand for a name, in every process alike."""
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest()) >> 2


@attrs.define
class _LockFile:
    """The system's locks are the whole process's, and closing any descriptor of the file frees them all."""

    descriptor: int
    taken: set[int] = attrs.Factory(set)


_mutex = threading.Lock()
_files: dict[tuple[int, str], _LockFile] = {}  # by process too, since a fork inherits no locks


@in_each_child
def _renew_mutex() -> None:
    global _mutex
    _mutex = threading.Lock()


class FileLocks:
    """The locks that one connection holds."""

    def __init__(self, store_path: str) -> None:
        self._path = f"{store_path}-lock"
        self._key = os.getpid(), self._path
        self._held: set[str] = set()

    def take(self, stream_id: str) -> bool:
        place = lock_number(stream_id)
        with _mutex:
            if self._key not in _files:
                _files[self._key] = _LockFile(owner_only(self._path, os.O_RDWR | os.O_CREAT))
            file = _files[self._key]
            if place in file.taken:
                return False
            try:
                _set_lock(file.descriptor, place, held=True)
            except OSError as error:
                self._close_if_unused()
                if error.errno in (errno.EACCES, errno.EAGAIN):
                    return False
                raise
            file.taken.add(place)
        self._held.add(stream_id)
        return True

    def is_in_use(self) -> bool:
        """Whether a writer has made the lock file, and this process may use it. A reader must not make it."""
        return os.access(self._path, os.W_OK)

    def is_taken(self, stream_id: str) -> bool:
        """Whether anyone holds the lock. It makes no file. A writer that comes at this very moment tries again."""
        if not self.is_in_use():
            return os.path.exists(self._path)  # then there is no telling
        if free := self.take(stream_id):
            self.release(stream_id)
        return not free

    def release(self, stream_id: str) -> None:
        place = lock_number(stream_id)
        self._held.remove(stream_id)
        with _mutex:
            _files[self._key].taken.remove(place)
            _set_lock(_files[self._key].descriptor, place, held=False)
            self._close_if_unused()

    def release_all(self) -> None:
        for stream_id in list(self._held):
            self.release(stream_id)

    def _close_if_unused(self) -> None:
        if not _files[self._key].taken:
            os.close(_files.pop(self._key).descriptor)
