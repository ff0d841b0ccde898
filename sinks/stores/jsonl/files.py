"""The files of a JSON Lines store, with what is particular to each."""

import os
import threading
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

from ssepipe.operators.values import json_text
from ssepipe.sinks.forks import in_each_child
from ssepipe.sinks.stores.connection import FIRST_REVISION, Change, RowsRefused, check_version
from ssepipe.sinks.stores.jsonl.derived_file import DerivedFile, ResultsFile
from ssepipe.sinks.stores.jsonl.table_file import TableFile
from ssepipe.sinks.tables import CHUNKS, FORMAT_VERSION, RESULT_TABLES, RESULTS, Column, Row, Table, Type
from ssepipe.sinks.tables.lines import from_line, to_lines

_STREAMS = Table(
    "streams",
    "What it takes, besides the log, to resume a stream. A stream's last line counts.",
    (),
    (
        Column("stream_id", Type.TEXT, "The stream."),
        Column("format", Type.INTEGER, "The format's version."),
        Column("chunks", Type.INTEGER, "How many of its chunks the log held then."),
        Column("info", Type.JSON, "Its `StreamInfo`."),
        Column("revision", Type.INTEGER, "The revision in which it stopped. Null while it runs.", 2),
    ),
)
_NO_STREAM = "\0"
_SEQ = CHUNKS.names.index("seq")


class Log(TableFile):
    def rows(self, stream_id: str, seq: int, limit: int) -> list[Row]:
        return [_chunk_row(line) for line in self.lines(stream_id, seq, limit)]

    def _cells(self, line: bytes) -> Row:
        return _chunk_row(line)

    def check_next(self, changes: list[Change]) -> None:
        if any(change.chunks[_SEQ][0] != self.count(change.stream_id) for change in changes):
            raise RowsRefused("another program changed the file while the stream was being written")

    def extend(self, changes: list[Change]) -> None:
        pieces = [to_lines(CHUNKS, change.chunks) for change in changes]
        self._write(pieces)
        for change, piece in zip(changes, pieces, strict=True):
            self._note(change.stream_id, len(change.chunks[_SEQ]), self._end, self._end + len(piece))
        self._remember_end()

    def _check(self, row: Any) -> None:
        if row.seq != self.count(row.stream_id):
            raise self._refusal("has a gap or a repeat among a stream's lines")


class Streams(TableFile):
    revision: int  # the latest

    def latest(self, stream_id: str) -> tuple[int, dict[str, Any]] | None:
        """The stream's count of chunks and its info, as last noted."""
        if not (lines := self._last_line(stream_id)):
            return None
        record = json_text.parse(lines[0])
        return record["chunks"], record["info"]

    def record(self, changes: Iterable[Change], log: Log) -> None:
        """Note each stream's info, unless that is what its last line says."""
        pieces = []
        for change in changes:
            row = change.stream_id, FORMAT_VERSION, log.count(change.stream_id), change.info
            noted = self._last_line(change.stream_id)
            if not noted or noted != [_line(*row, self.revisions[change.stream_id])[:-1]]:
                pieces.append(_line(*row, self.revision + 1 if change.stopped else None))
        if pieces:
            self.append(pieces)

    def delete(self, stream_ids: Collection[str]) -> None:
        """Remove the streams' lines. One that names no stream keeps the latest revision from being used again."""
        self.rewrite_without([*stream_ids, _NO_STREAM], _line(_NO_STREAM, FORMAT_VERSION, 0, None, self.revision))

    def _last_line(self, stream_id: str) -> list[bytes]:
        return self.lines(stream_id, self.count(stream_id) - 1)

    def _check(self, row: Any) -> None:
        check_version(row.format)
        if row.stream_id != _NO_STREAM:
            self.revisions[row.stream_id] = FIRST_REVISION if row.format == 1 else row.revision
        if row.format > 1:
            self.revision = max(self.revision, row.revision or 0)

    def _forget(self) -> None:
        super()._forget()
        self.revision = 0
        self.revisions: dict[str, int | None] = {}


class Files:
    def __init__(self, path: str) -> None:
        stem, suffix = os.path.splitext(path)
        self.mutex = threading.Lock()
        self.log = Log(path, CHUNKS)
        self.streams = Streams(f"{stem}.streams{suffix}", _STREAMS)
        self.results = ResultsFile(f"{stem}.results{suffix}", RESULTS)
        others = [DerivedFile(f"{stem}.{table.name}{suffix}", table) for table in RESULT_TABLES if table is not RESULTS]
        self.derived = [*others, self.results]  # whoever sees a row of `results` finds the rest
        self.by_table = {file.table.name: file for file in (self.log, *self.derived)}
        self.all = [self.streams, self.log, *self.derived]  # the format's version is looked at first


@lru_cache(maxsize=16)
def files_at(path: str) -> Files:
    """Kept between connections, or each of a process's streams would read all that the earlier ones wrote."""
    return Files(path)


in_each_child(files_at.cache_clear)  # another thread may have been changing them


def _line(*row: object) -> bytes:
    return to_lines(_STREAMS, _STREAMS.transposed([row]))


def _chunk_row(line: bytes) -> Row:
    """The payload is cut out rather than parsed, to get it back as it was sent."""
    head, _, rest = line.partition(b',"payload":')
    payload, mark, tail = rest.rpartition(b',"received_at":')
    try:
        record = json_text.parse(head + mark + tail) | {"payload": payload.decode()}
        return tuple(map(record.get, CHUNKS.names)) if mark else from_line(CHUNKS, line)
    except ValueError:  # another program has laid the line out anew
        return from_line(CHUNKS, line)
