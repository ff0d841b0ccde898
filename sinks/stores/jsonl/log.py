"""The file of chunks. It is only appended to, and a line counts once the index has it."""

import attrs

from ssepipe.operators.errors import SinkError
from ssepipe.operators.tables import CHUNKS, Column, Row, Table, Type
from ssepipe.operators.tables.values import cell
from ssepipe.sinks.stores.connection import Change
from ssepipe.sinks.stores.jsonl.files import line_at, read_at, write_from
from ssepipe.sinks.stores.jsonl.lines import chunk_row, opening_of_chunk, to_lines
from ssepipe.sinks.stores.local import size_of
from ssepipe.sinks.stores.sql import STREAMS, SqlConnection

SPANS = Table(
    "ssepipe_spans",
    "Where the consecutive chunks of one stream and commit are.",
    ("stream_id", "next_seq"),
    (
        Column("stream_id", Type.TEXT, "The stream."),
        Column("seq", Type.INTEGER, "The first chunk."),
        Column("next_seq", Type.INTEGER, "One past the last chunk."),
        Column("start", Type.INTEGER, "The first byte."),
        Column("stop", Type.INTEGER, "One past the last byte."),
    ),
)
_SPAN = f"SELECT stream_id, seq, next_seq, start, stop FROM {SPANS.name}"
_CHANGED = "the file was changed by another program, and no longer matches its index"


class Log:
    """Call `append` and `repair` in a transaction of the index, which keeps other writers out."""

    def __init__(self, path: str, index: SqlConnection) -> None:
        self._path, self._index = path, index

    def count(self, stream_id: str) -> int:
        return self._index.query(f"SELECT max(next_seq) FROM {SPANS.name} WHERE stream_id = ?", [stream_id])[0][0] or 0

    def read(self, stream_id: str, seq: int, limit: int) -> list[Row]:
        rows: list[Row] = []
        sql = f"{_SPAN} WHERE stream_id = ? AND next_seq > ? ORDER BY next_seq LIMIT ?"
        for span in self._index.query(sql, [stream_id, seq, limit]):
            if (first := span[1]) >= seq + limit:
                break
            rows += map(chunk_row, self._whole_lines(span)[max(seq - first, 0) : seq + limit - first])
        return rows

    def append(self, changes: list[Change]) -> None:
        end = stop = self._committed_size()
        if size_of(self._path) != end:  # as when another process died while it wrote
            self._check_tail(end)
        pieces, spans = [to_lines(CHUNKS, change.chunks) for change in changes], []
        for change, piece in zip(changes, pieces, strict=True):
            start, stop = stop, stop + len(piece)
            seqs = change.chunks[CHUNKS.names.index("seq")]
            spans.append((change.stream_id, seqs[0], seqs[-1] + 1, start, stop))
        self._index.insert(SPANS, spans)
        write_from(self._path, end, pieces)

    def repair(self) -> None:
        """Cut off what was never committed, and forget the lines that the file has lost."""
        size = size_of(self._path)
        if size and size == self._committed_size():
            return
        while span := self._last_span():
            stream_id, seq, next_seq, start, stop = span
            lines = self._whole_lines(span) if start < size else []
            if stop <= size:
                break
            self._index.query(f"DELETE FROM {SPANS.name} WHERE stream_id = ? AND next_seq = ?", [stream_id, next_seq])
            if lines:
                kept = sum(len(line) + 1 for line in lines)
                self._index.insert(SPANS, [(stream_id, seq, seq + len(lines), start, start + kept)])
            self._reopen(stream_id)
        self._check_tail(end := self._committed_size())
        write_from(self._path, end, [])

    def _check_tail(self, end: int) -> None:
        """What follows the committed lines is about to be cut off, so it must be a write of ours that broke off."""
        if size_of(self._path) < end:
            raise SinkError(_CHANGED)
        if size_of(self._path) == end or not (line := line_at(self._path, end)).endswith(b"\n"):
            return
        try:
            stream_id, seq, *_ = chunk_row(line)
        except (ValueError, KeyError):
            raise SinkError(_CHANGED) from None
        if not (stored := self._index.find(stream_id)) or stored.count != seq:
            raise SinkError(_CHANGED)

    def _reopen(self, stream_id: str) -> None:
        """A stream that has lost chunks has not ended. One that has lost them all starts afresh."""
        stored = self._index.find(stream_id)
        self._index.query(f"DELETE FROM {STREAMS.name} WHERE stream_id = ?", [stream_id])
        if stored and stored.count:
            info = attrs.evolve(stored.info, status=None, error=None, error_code=None)
            self._index.insert(STREAMS, [(stream_id, cell(Type.JSON, info.to_dict()))])

    def _whole_lines(self, span: Row) -> list[bytes]:
        stream_id, seq, next_seq, start, stop = span
        text, opening = read_at(self._path, start, stop - start), opening_of_chunk(stream_id, seq)
        *lines, torn = text.split(b"\n")
        cut_short = len(text) < stop - start
        if not opening.startswith(text[: len(opening)]) or not (
            cut_short or (len(lines), torn) == (next_seq - seq, b"")
        ):
            raise SinkError(_CHANGED)
        return lines

    def _last_span(self) -> Row | None:
        return next(iter(self._index.query(f"{_SPAN} ORDER BY rowid DESC LIMIT 1")), None)

    def _committed_size(self) -> int:
        return span[-1] if (span := self._last_span()) else 0
