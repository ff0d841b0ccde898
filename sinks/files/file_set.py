"""One file for each table: written out of sight, then given names that nothing else has."""

import filecmp
import itertools
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Protocol

from ssepipe.sinks.files.permissions import make_folder, owner_only
from ssepipe.sinks.tables import RESULTS, Columns, Row, Table
from ssepipe.sinks.tables.groups import slices
from ssepipe.sinks.tables.ledger import Ledger

_log = logging.getLogger("ssepipe")


class TableWriter(Protocol):
    def write(self, columns: Columns) -> None: ...

    def close(self) -> None:
        """Write what is left. The file stays open."""


class FileNames:
    """`runs.parquet` and `runs_chunks.parquet` are number 1, `runs.2.parquet` is number 2, and so on."""

    def __init__(self, path: Path, tables: Sequence[Table]) -> None:
        self.path, self.tables = path, tables
        self.main = RESULTS if RESULTS in tables else tables[0]

    def of(self, number: int) -> dict[Table, Path]:
        stems = {table: self.path.stem + ("" if table is self.main else f"_{table.name}") for table in self.tables}
        return {
            table: self.path.with_stem(stem if number == 1 else f"{stem}.{number}") for table, stem in stems.items()
        }

    def numbers(self) -> list[int]:
        """Those that are taken, the latest last."""
        pattern = re.compile(rf"{re.escape(self.path.stem)}(?:\.([1-9][0-9]*))?{re.escape(self.path.suffix)}")
        return sorted({int(found[1] or 1) for found in map(pattern.fullmatch, os.listdir(self.path.parent)) if found})


class FileSet:
    def __init__(self, names: FileNames, writer: Callable[[BinaryIO, Table], TableWriter]) -> None:
        self.stream_ids: set[str] = set()
        self._ledger = Ledger()
        self._names, path = names, names.path
        make_folder(path.parent)
        self._folder = Path(tempfile.mkdtemp(".partial", f".{path.name}.", path.parent))
        self._writers: dict[Table, TableWriter] = {}
        self._open = ExitStack()
        self._failure: BaseException | None = None
        with self.all_or_nothing():
            for table in names.tables:
                file = self._open.enter_context(open(self._folder / table.name, "xb", opener=owner_only))  # noqa: SIM115
                self._open.callback(_sync, file)
                self._writers[table] = writer(file, table)
                self._open.callback(self._writers[table].close)

    def raise_if_failed(self) -> None:
        if self._failure:
            raise self._failure

    def write(self, table: Table, columns: Columns) -> None:
        with self.all_or_nothing():
            self._writers[table].write(columns)

    def write_rows(self, table: Table, rows: list[Row]) -> None:
        """Add rows. Those of `results` lose the cost that these files count already."""
        for part in slices(table, list(map(self._ledger.add_rest, rows)) if table is RESULTS else rows):
            self.write(table, table.transposed(part))

    def publish(self) -> dict[str, Path]:
        """Returns the path of each table."""
        with self.all_or_nothing():
            self._open.close()
        # From here on a failure leaves the files where they are, since they are whole.
        main, last = self._names.main, max(self._names.numbers(), default=0)
        if not (last and self._is_same_as(paths := self._names.of(last))):
            with self._free_names(last + 1) as paths:
                for table in sorted(paths, key=lambda table: table is main):  # whoever sees it finds the rest
                    (self._folder / table.name).rename(paths[table])
            if paths[main] != self._names.path:
                _log.warning("an earlier run has the name %s, so this one is in %s", self._names.path, paths[main].name)
        shutil.rmtree(self._folder)
        return {table.name: path for table, path in paths.items()}

    def _is_same_as(self, paths: dict[Table, Path]) -> bool:
        return all(
            path.is_file() and filecmp.cmp(self._folder / table.name, path, shallow=False)
            for table, path in paths.items()
        )

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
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
    def _free_names(self, first: int) -> Iterator[dict[Table, Path]]:
        for number in itertools.count(first):
            paths = self._names.of(number)
            # Making a folder is atomic on every file system, so it keeps other processes off this number.
            claim = self._names.path.with_name(f".{self._names.path.name}.{number}.claim")
            if os.path.lexists(paths[self._names.main]) or not _made(claim):
                continue
            try:
                if not any(map(os.path.lexists, paths.values())):
                    yield paths
                    return
            finally:
                claim.rmdir()


def _made(folder: Path) -> bool:
    try:
        folder.mkdir(0o700)
    except FileExistsError:
        return False
    return True


def _sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())
