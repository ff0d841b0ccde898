"""What the Parquet and CSV sinks share: which stream goes to which files, and when those appear."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.values.errors import UsageError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.sinks.base import Batch, Busy
from ssepipe.sinks.files.file_set import FileNames, FileSet, TableWriter
from ssepipe.sinks.tables import CHUNKS, Row, Table, chunk_columns, result_rows, table_named, tables_named
from ssepipe.sinks.writing.shared import SharedSink

if TYPE_CHECKING:
    import pyarrow as pa


class TableFiles(SharedSink):
    def __init__(self, path: str | os.PathLike[str], *, tables: Iterable[str] | None = None) -> None:
        super().__init__(os.fspath(path))
        self.paths: dict[str, Path] = {}  # of the latest files, by table
        self._tables = tables_named(tables)
        self._names = FileNames(Path(path).expanduser().absolute(), self._tables)

    def _reset(self) -> None:
        super()._reset()
        self._sets: list[FileSet] = []
        self._writing: dict[str, FileSet] = {}

    def to_arrow(self, table: str = "results") -> "pa.Table":
        """One table from the files of all runs, with each stream as it was last written and each run's cost once."""
        from ssepipe.sinks.files.latest import latest_rows

        if (wanted := table_named(table)) not in self._tables:
            raise UsageError(f"{table!r} is not among this sink's tables")
        return latest_rows(self._names, wanted, self._load)

    def write_set(self, groups: Iterable[Mapping[Table, list[Row]]]) -> None:
        """Publish one set of files with the rows of whole streams, or none if `groups` raises."""
        files = FileSet(self._names, self._writer)
        with files.all_or_nothing():
            for group in groups:
                for table in self._tables:
                    files.write_rows(table, group[table])
        self._publish(files)

    def open(self, stream: StreamInfo) -> None:
        if stream.stream_id in self._writing:
            raise Busy
        with self._lock:
            # A stream that comes again goes to further files, so that no file holds a row twice.
            files = next((files for files in self._sets if stream.stream_id not in files.stream_ids), None)
            if files is None:
                self._sets.append(files := FileSet(self._names, self._writer))
            files.raise_if_failed()
            files.stream_ids.add(stream.stream_id)
            self._writing[stream.stream_id] = files
            self._count(1)

    def write(self, batch: Batch[Chunk]) -> None:
        if CHUNKS in self._tables:
            self._writing[batch.stream.stream_id].write(CHUNKS, chunk_columns(batch))

    def close(self, result: Result) -> None:
        files = self._writing.pop(result.stream_id)
        try:
            for table in self._tables:
                if result.info.status and table is not CHUNKS:
                    files.write_rows(table, result_rows(table, result))
        finally:
            self._leave()

    def _finish(self) -> None:
        sets, self._sets = self._sets, []
        with ExitStack() as each:  # one failure must not cost the other files
            for files in reversed(sets):
                each.callback(self._publish, files)

    def _publish(self, files: FileSet) -> None:
        self.paths = files.publish()

    def _writer(self, file: BinaryIO, table: Table) -> TableWriter:
        raise NotImplementedError

    def _load(self, path: Path, table: Table) -> "pa.Table":
        raise NotImplementedError
