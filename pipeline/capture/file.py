"""A capture's bytes, which can be read more than once even if they came through a pipe."""

import contextlib
import io
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from typing import IO

from ssepipe.operators.values.errors import UsageError

Origin = str | os.PathLike[str] | IO[bytes]
_READ_SIZE = 2**16


class CaptureFile:
    def __init__(self, origin: Origin) -> None:
        self._copy: IO[bytes] | None = None
        self._lock = threading.Lock()  # for the copy's position, which its writer and readers share
        if isinstance(origin, str | os.PathLike):
            self.name, self._path = os.fspath(origin), os.path.abspath(os.path.expanduser(origin))
            with self._explained(), open(self._path, "rb") as file:
                if not os.path.isfile(self._path):
                    self._keep(file)
        elif hasattr(origin, "read") and not isinstance(origin, io.TextIOBase):
            self.name = str(getattr(origin, "name", "<file>"))
            with self._explained():
                self._keep(origin)
        else:
            raise UsageError(f"a capture is a path or a file opened in binary mode, not a {type(origin).__name__}")

    def reads(self, start: int = 0) -> Iterator[bytes]:
        with self._explained(), contextlib.nullcontext(self._copy) if self._copy else open(self._path, "rb") as file:
            # Only up to its present end: a recorder may be appending what is read to this very file.
            end = os.fstat(file.fileno()).st_size
            for at in range(start, end, _READ_SIZE):
                with self._lock:
                    file.seek(at)
                    data = file.read(min(_READ_SIZE, end - at))
                yield data

    def _keep(self, file: IO[bytes]) -> None:
        self._copy = copy = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as this object)
        weakref.finalize(self, copy.close)
        self._fill(copy, file)

    def _fill(self, copy: IO[bytes], file: IO[bytes]) -> None:
        while data := file.read(_READ_SIZE):
            with self._lock:
                copy.seek(0, os.SEEK_END)
                copy.write(data)
                copy.flush()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UsageError(f"cannot read the capture {self.name}: {error.strerror or error}") from None


class GrowingFile(CaptureFile):
    """A pipe that can be read as far as it has come. It must be unbuffered, or a read would wait to be full."""

    failure: OSError | None = None

    @property
    def size(self) -> int:
        assert self._copy
        return os.fstat(self._copy.fileno()).st_size

    @property
    def ended(self) -> bool:
        if self.failure:
            with self._explained():
                raise self.failure
        return not self._filler.is_alive()

    def _fill(self, copy: IO[bytes], file: IO[bytes]) -> None:
        def fill() -> None:
            try:
                CaptureFile._fill(self, copy, file)
            except OSError as error:
                self.failure = error

        self._filler = threading.Thread(target=fill, daemon=True)  # nothing can interrupt its read
        self._filler.start()
