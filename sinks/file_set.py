"""One file for each table: written out of sight, then given names that nothing else has."""

import itertools
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Protocol

from ssepipe.operators.tables import RESULTS, Columns, Table
from ssepipe.sinks.files import owner_only

_log = logging.getLogger("ssepipe")


class TableWriter(Protocol):
    def write(self, columns: Columns) -> None: ...

    def close(self) -> None:
        """Write what is left. The file stays open."""


class FileSet:
    def __init__(self, path: Path, tables: Sequence[Table], writer: Callable[[BinaryIO, Table], TableWriter]) -> None:
        self.stream_ids: set[str] = set()
        self._path, self._tables = path, tables
        self._main = RESULTS if RESULTS in tables else tables[0]
        self._folder = Path(tempfile.mkdtemp(".partial", f".{path.name}.", path.parent))
        self._writers: dict[Table, TableWriter] = {}
        self._open = ExitStack()
        self._failure: BaseException | None = None
        with self._all_or_nothing():
            for table in tables:
                file = self._open.enter_context(open(self._folder / table.name, "xb", opener=owner_only))  # noqa: SIM115
                self._open.callback(_sync, file)
                self._writers[table] = writer(file, table)
                self._open.callback(self._writers[table].close)

    def raise_if_failed(self) -> None:
        if self._failure:
            raise self._failure

    def write(self, table: Table, columns: Columns) -> None:
        with self._all_or_nothing():
            self._writers[table].write(columns)

    def publish(self) -> dict[str, Path]:
        """Returns the path of each table."""
        with self._all_or_nothing():
            self._open.close()
        # From here on a failure leaves the files where they are, since they are whole.
        with self._free_names() as paths:
            for table in sorted(paths, key=lambda table: table is self._main):  # whoever sees it finds the rest
                (self._folder / table.name).rename(paths[table])
        self._folder.rmdir()
        if paths[self._main] != self._path:
            _log.warning("an earlier run has the name %s, so this one is in %s", self._path, paths[self._main].name)
        return {table.name: path for table, path in paths.items()}

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """A failed write may have left half a row, so it fails every stream in these files."""
        self.raise_if_failed()
        try:
            yield
        except BaseException as error:
            self._failure = error
            with suppress(Exception):  # what could not be written cannot be closed either
                self._open.close()
            shutil.rmtree(self._folder, ignore_errors=True)
            raise

    @contextmanager
    def _free_names(self) -> Iterator[dict[Table, Path]]:
        for number in itertools.count(1):
            paths = {table: self._name(table, number) for table in self._tables}
            # Making a folder is atomic on every file system, so it keeps other processes off this number.
            claim = self._path.with_name(f".{self._path.name}.{number}.claim")
            if os.path.lexists(paths[self._main]) or not _made(claim):
                continue
            try:
                if not any(map(os.path.lexists, paths.values())):
                    yield paths
                    return
            finally:
                claim.rmdir()

    def _name(self, table: Table, number: int) -> Path:
        stem = self._path.stem if table is self._main else f"{self._path.stem}_{table.name}"
        return self._path.with_stem(stem if number == 1 else f"{stem}.{number}")


def _made(folder: Path) -> bool:
    try:
        folder.mkdir(0o700)
    except FileExistsError:
        return False
    return True


def _sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())
