"""One table's file, and where each stream's lines are in it. That is learnt from the file, and kept in memory only."""

import os
import shutil
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, BinaryIO

import attrs
import msgspec

from ssepipe.operators.values import json_text
from ssepipe.operators.values.errors import SinkError
from ssepipe.sinks.files.permissions import owner_only
from ssepipe.sinks.stores.connection import Unavailable
from ssepipe.sinks.stores.local import create_private
from ssepipe.sinks.tables import Columns, Row, Table
from ssepipe.sinks.tables.lines import from_line, from_lines

_SPAN_BYTES = 2**18  # so that a page of a long stream is read without the rest
_END_BYTES = 1024
_READ_IN_SCAN = {
    "stream_id": str,
    "seq": int,
    "format": int,
    "run_id": str | None,
    "thread_id": str | None,
    "revision": int | None,
}


@attrs.define
class _Span:
    """Lines of one stream that follow each other."""

    first: int  # the number of the stream's lines before these
    count: int
    start: int
    stop: int


class TableFile:
    """Call `refresh` first. Whoever changes the file must keep other writers out, and call `repair` before."""

    def __init__(self, path: str, table: Table) -> None:
        self.path, self.table = path, table
        self._draft = os.path.join(os.path.dirname(path), f".{os.path.basename(path)}.partial")
        self._required = table.names_in(table.since)  # lines of every format version lie side by side
        fields: list[Any] = [(name, _READ_IN_SCAN.get(name, msgspec.Raw)) for name in self._required]
        fields += [(name, _READ_IN_SCAN[name], None) for name in table.names[len(fields) :] if name in _READ_IN_SCAN]
        self._decode = msgspec.json.Decoder(msgspec.defstruct(table.name, fields, gc=False)).decode
        self._forget()

    def stream_ids(self) -> Iterable[str]:
        return self._spans.keys()

    def count(self, stream_id: str) -> int:
        spans = self._spans.get(stream_id)
        return spans[-1].first + spans[-1].count if spans else 0

    def lines(self, stream_id: str, first: int = 0, limit: int | None = None) -> list[bytes]:
        found: list[bytes] = []
        stop = self.count(stream_id) if limit is None else first + limit
        if spans := self._spans.get(stream_id):
            with self._opened() as file:
                for span in islice(spans, bisect_right(spans, first, key=attrgetter("first")) - 1, None):
                    if span.first >= stop:
                        break
                    file.seek(span.start)
                    lines = file.read(span.stop - span.start).split(b"\n")[: span.count]
                    found += lines[max(first - span.first, 0) : stop - span.first]
        return found

    def refresh(self) -> None:
        """Catch up with the file. If it has only grown, only what is new is read."""
        try:
            if _state(os.stat(self.path)) != self._state:
                with open(self.path, "rb") as file:
                    self._catch_up(file)
        except BaseException as error:
            self._forget()
            if not isinstance(error, FileNotFoundError):
                raise

    def repair(self) -> None:
        """Make the file, or cut off what follows its last row."""
        if self._state is None:
            create_private(self.path)
        elif self._state[1] != self._end:
            os.truncate(self.path, self._end)
        if self._last_bytes[-1:] not in (b"", b"\n"):
            self._write([b"\n"])
            self._forget()
        self.refresh()

    def remove_draft(self) -> None:
        with suppress(FileNotFoundError):
            os.remove(self._draft)

    def append(self, pieces: Iterable[bytes]) -> None:
        """Add whole lines."""
        self._write(pieces)
        self.refresh()

    def columns(self, table: Table, stream_ids: Collection[str] | None) -> Columns:
        """The cells of some streams or of all, in the columns of `table`."""
        if stream_ids is None and self._spans:
            with self._opened() as file:
                text = file.read(self._end)
        else:
            text = b"\n".join(line for stream_id in stream_ids or () for line in self.lines(stream_id))
        try:
            return from_lines(table, text)
        except ValueError:
            rows = [self._cells(line) for line in text.split(b"\n") if self._row(line) is not None]
            columns = self.table.transposed(rows)
            return [columns[self.table.names.index(name)] for name in table.names]

    def rewrite_without(self, stream_ids: Collection[str], last: bytes = b"") -> None:
        """Write the file anew, with only the lines of the other streams, and then `last`."""
        gone = set(stream_ids)
        kept = sorted((s.start, s.stop) for name, spans in self._spans.items() if name not in gone for s in spans)
        try:
            with open(self.path, "rb") as old, open(self._draft, "wb", opener=owner_only) as new:
                for start, stop in kept:
                    old.seek(start)
                    if (piece := old.read(stop - start)).endswith(b"\n"):  # else another process has blanked it
                        new.write(piece)
                write_durably(new, [last])
            shutil.copymode(self.path, self._draft)
            os.replace(self._draft, self.path)
        finally:
            self.remove_draft()
        self._forget()
        self.refresh()

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        with open(self.path, "rb") as file:
            if self._state and os.fstat(file.fileno()).st_ino != self._state[0]:
                raise Unavailable(f"{os.path.basename(self.path)} was replaced while it was being read")
            yield file

    def _cells(self, line: bytes) -> Row:
        return from_line(self.table, line)

    def _check(self, row: Any) -> None:
        """Called with each row that is found, before it is counted."""

    def _is_half_blanked(self, line: bytes) -> bool:
        """Called with each line that is no row."""
        return False

    def _forget(self) -> None:
        self._spans: dict[str, list[_Span]] = {}
        self._state: tuple[int, int, int] | None = None
        self._end, self._last_bytes = 0, b""  # where the last row ends, and how

    def _catch_up(self, file: BinaryIO) -> None:
        known, state = self._state, _state(os.fstat(file.fileno()))
        if not (known and known[0] == state[0] and known[1] < state[1] and self._read_end(file) == self._last_bytes):
            self._forget()
        file.seek(at := self._end)
        torn: list[bytes] = []
        for line in file:
            if (row := self._row(line)) is not None:
                if torn:
                    raise self._refusal("has a broken line before its end")
                self._check(row)
                self._note(row.stream_id, 1, at + len(line) - len(line.lstrip(b" ")), at + len(line))
            elif self._is_half_blanked(line):
                pass
            elif line.strip(b"\0 \t\r\n"):
                # Without any row to show that the file is ours, only one begun object passes for a torn line.
                if not self._spans and (torn or not b'{"'.startswith(line.strip()[:2])):
                    raise self._refusal("is not ssepipe's")
                torn = [line]
            at += len(line)
            if not line.endswith(b"\n"):  # another process may be writing the rest
                break
        self._state, self._last_bytes = (state[0], at, state[2]), self._read_end(file)

    def _row(self, line: bytes) -> Any:
        """None if the line is not JSON."""
        try:
            return self._decode(line)
        except ValueError:  # as also for a lone surrogate
            try:
                row = json_text.parse(line)
            except ValueError:
                return None
        if isinstance(row, dict) and row.keys() >= set(self._required) and isinstance(row["stream_id"], str):
            return SimpleNamespace(**dict.fromkeys(self.table.names) | row)
        if self._spans and not isinstance(row, dict):  # a scrap of a line, such as a number
            return None
        raise self._refusal("has a line that is not ssepipe's")

    def _note(self, stream_id: str, count: int, start: int, stop: int) -> None:
        spans = self._spans.get(stream_id)
        if spans and (last := spans[-1]).stop == start and stop - last.start <= _SPAN_BYTES:
            last.count, last.stop = last.count + count, stop
        else:
            span = _Span(self.count(stream_id), count, start, stop)
            self._spans.setdefault(stream_id, []).append(span)
        self._end = stop

    def _write(self, pieces: Iterable[bytes]) -> None:
        with open(self.path, "ab", opener=owner_only) as file:
            write_durably(file, pieces)

    def _remember_end(self) -> None:
        """After a write of our own that has been noted, so that it is not read back."""
        with open(self.path, "rb") as file:
            inode, _, changed = _state(os.fstat(file.fileno()))
            self._state, self._last_bytes = (inode, self._end, changed), self._read_end(file)

    def _read_end(self, file: BinaryIO) -> bytes:
        file.seek(start := max(self._end - _END_BYTES, 0))
        return file.read(self._end - start)

    def _refusal(self, fault: str) -> SinkError:
        return SinkError(f"{os.path.basename(self.path)} {fault}, and was left untouched")


def _state(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_ctime_ns


def write_durably(file: BinaryIO, pieces: Iterable[bytes]) -> None:
    file.writelines(pieces)
    file.flush()
    os.fsync(file.fileno())
