"""A capture's bytes, which can be read more than once even if they came through a pipe."""

import contextlib
import io
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from typing import IO

from ssepipe.operators.errors import UsageError

Origin = str | os.PathLike[str] | IO[bytes]
_READ_SIZE = 2**16


class CaptureFile:
    def __init__(self, origin: Origin) -> None:
        self._copy: IO[bytes] | None = None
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
            end = file.seek(0, os.SEEK_END)
            for at in range(start, end, _READ_SIZE):
                file.seek(at)  # each time, since readers share the copy
                yield file.read(min(_READ_SIZE, end - at))

    def _keep(self, file: IO[bytes]) -> None:
        self._copy = copy = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as this object)
        weakref.finalize(self, copy.close)
        shutil.copyfileobj(file, copy)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UsageError(f"cannot read the capture {self.name}: {error.strerror or error}") from None
