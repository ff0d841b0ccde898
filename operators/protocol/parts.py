"""The bookkeeping that translators share: open parts, tool arguments, sources and citations."""

import io
from collections.abc import Hashable, Sequence
from typing import Any

from ssepipe.operators import chunks as c
from ssepipe.operators.answer.citations.sources import Source
from ssepipe.operators.answer.citations.values import Cited
from ssepipe.operators.chunks import Chunk, ReasoningDelta, TextDelta
from ssepipe.operators.values import json_text
from ssepipe.operators.values.errors import ProtocolError
from ssepipe.operators.values.json_text import Json
from ssepipe.operators.values.limits import LIMITS

_NORMAL_REASONS = (None, "stop", "tool-calls")


class PartWriter:
    """A part of the answer that is being written. `Parts` makes these.

    Attributes:
        id: The id in its chunks.
        metadata: The `provider_metadata` of the chunk that will end it.
    """

    _delta: type[TextDelta | ReasoningDelta | c.ToolInputDelta]

    def __init__(self, parts: "Parts", part_id: str, metadata: Json | None) -> None:
        self.id, self.metadata, self._parts = part_id, metadata, parts
        self._pieces: list[str] = []
        self._written = io.StringIO(newline="")
        parts._open[self] = None

    @property
    def is_open(self) -> bool:
        """Whether it has not been ended."""
        return self in self._parts._open

    @property
    def length(self) -> int:
        """The number of characters written."""
        self._written.seek(0, io.SEEK_END)
        self._written.write(json_text.whole_characters("".join(self._pieces)))
        self._pieces.clear()
        return self._written.tell()

    def read(self, start: int = 0, end: int | None = None) -> str:
        """What has been written, or a slice of it. The cost follows the size of the slice."""
        length = self.length
        self._written.seek(min(start, length))
        return self._written.read(None if end is None else max(min(end, length) - start, 0))

    def write(self, delta: str, out: list[Chunk]) -> None:
        """Add `delta` to the part's text, or to that of a call's arguments. Anything but a string is refused."""
        if not isinstance(delta, str):
            raise ProtocolError("its text is not a string")
        if delta:
            self._pieces.append(delta)
            out.append(self._delta(self.id, delta))

    def end(self, out: list[Chunk], *, cut: bool = False) -> None:
        """End the part, if it is open. `cut` says that the model was stopped while it wrote."""
        if self.is_open:
            del self._parts._open[self]
            out.append(self._last_chunk(cut))

    def _last_chunk(self, cut: bool) -> Chunk:
        raise NotImplementedError


class TextWriter(PartWriter):
    """A part of the answer's text."""

    _delta = TextDelta

    def __init__(self, parts: "Parts", number: int, metadata: Json | None) -> None:
        super().__init__(parts, f"text-{number}", metadata)
        self._number = number

    def cite(self, start: int, end: int, sources: Sequence[Source], out: list[Chunk]) -> None:
        """Mark the characters from `start` to `end` as a claim of `sources`. A span without text is ignored."""
        if sources and start >= 0 and (claim := self.read(start, end)).strip():
            unique = {source.source_id: source for source in sources}
            out.append(Cited(self.id, self._number, start, start + len(claim), claim, list(unique.values())))

    def _last_chunk(self, cut: bool) -> Chunk:
        return c.TextEnd(self.id, self.metadata)


class ReasoningWriter(PartWriter):
    """A part of the model's reasoning."""

    _delta = ReasoningDelta

    def _last_chunk(self, cut: bool) -> Chunk:
        return c.ReasoningEnd(self.id, self.metadata)


class CallWriter(PartWriter):
    """A tool call. If its arguments are not whole JSON when it ends, it fails and the answer is incomplete."""

    _delta = c.ToolInputDelta

    def __init__(self, parts: "Parts", start: c.ToolInputStart, metadata: Json | None) -> None:
        super().__init__(parts, start.tool_call_id, metadata)
        self._start = start

    def replace(self, text: str) -> None:
        """Take `text` as the arguments, in place of what was written."""
        self._pieces, self._written = [text], io.StringIO(newline="")

    def end_with(self, arguments: Any, out: list[Chunk]) -> None:
        """End the call with arguments that are parsed already."""
        self._parts._open.pop(self, None)
        out.append(self._available(arguments))

    def reject(self, reason: str, out: list[Chunk]) -> None:
        """Mark the call as one that must not be run, even if it has ended."""
        self._parts._open.pop(self, None)
        out.append(self._failed(reason))

    def output(self, value: Any, out: list[Chunk], metadata: Json | None = None) -> None:
        """End the call, and report what the tool returned."""
        self.end(out)
        self._parts._waiting.discard(self.id)
        by_service = self._start.provider_executed
        out.append(c.ToolOutputAvailable(self.id, value, provider_metadata=metadata, provider_executed=by_service))

    def _last_chunk(self, cut: bool) -> Chunk:
        text = self.read()
        if self._start.input_encoding == "text":
            if not cut:
                return self._available(text)
        elif text.strip() in ("", "null"):
            if not cut:
                return self._available({})
        elif (arguments := _json_object(text)) is not None:
            return self._available(arguments)
        self._parts.mark_incomplete("broken-tool-input")
        return self._failed("the arguments were cut short, or are not a JSON object")

    def _available(self, arguments: Any) -> Chunk:
        name, by_service = self._start.tool_name, self._start.provider_executed
        return c.ToolInputAvailable(
            self.id, name, arguments, provider_metadata=self.metadata, provider_executed=by_service
        )

    def _failed(self, reason: str) -> Chunk:
        name, by_service = self._start.tool_name, self._start.provider_executed
        return c.ToolInputError(self.id, name, self.read(), reason, provider_executed=by_service)


class Parts:
    """Opens the parts of one answer, and finishes it. Each method appends its chunks to `out`."""

    def __init__(self) -> None:
        self._open: dict[PartWriter, None] = {}
        self._texts = self._reasonings = 0
        self._call_ids: set[str] = set()
        self._sources: dict[Hashable, Source] = {}
        self._waiting: set[str] = set()  # the calls that the client has to run
        self._incomplete: str | None = None

    @property
    def is_empty(self) -> bool:
        """Whether no part has been opened."""
        return not (self._texts or self._reasonings or self._call_ids)

    @property
    def any_open(self) -> bool:
        """Whether a part has been opened and not ended."""
        return bool(self._open)

    def text(self, out: list[Chunk], metadata: Json | None = None) -> TextWriter:
        """Open a text part."""
        part = TextWriter(self, self._texts, metadata)
        self._texts += 1
        out.append(c.TextStart(part.id))
        return part

    def reasoning(self, out: list[Chunk], metadata: Json | None = None) -> ReasoningWriter:
        """Open a reasoning part."""
        part = ReasoningWriter(self, f"reasoning-{self._reasonings}", metadata)
        self._reasonings += 1
        out.append(c.ReasoningStart(part.id))
        return part

    def call(
        self,
        call_id: str | None,
        name: str,
        out: list[Chunk],
        metadata: Json | None = None,
        *,
        by_service: bool = False,
        free_text: bool = False,
    ) -> CallWriter:
        """Open a tool call.

        Args:
            call_id: The service's id. One that is missing or was used before is replaced.
            name: The tool's name.
            out: Takes the chunks.
            metadata: The `provider_metadata` of the finished call.
            by_service: Whether the service runs the tool itself.
            free_text: Whether the tool takes text in place of JSON.
        """
        while not call_id or call_id in self._call_ids:
            call_id = f"{call_id or 'call'}_{len(self._call_ids)}"
        self._call_ids.add(call_id)
        if not by_service:
            self._waiting.add(call_id)
        encoding = "text" if free_text else None
        out.append(
            start := c.ToolInputStart(call_id, name, input_encoding=encoding, provider_executed=by_service or None)
        )
        return CallWriter(self, start, metadata)

    def source(
        self, out: list[Chunk], *, url: str | None = None, title: str | None = None, key: Hashable = None
    ) -> Source:
        """The source for a web page or, without `url`, a document. Each `url`, or else `key`, is announced once."""
        key = url or (key, title)
        if key not in self._sources:
            number = str(len(self._sources) + 1)
            if url:
                out.append(c.SourceUrl(number, url, title))
            else:
                out.append(c.SourceDocument(number, "application/octet-stream", title or f"Document {number}"))
            self._sources[key] = Source.from_wire(out[-1].raw)
        return self._sources[key]

    def mark_incomplete(self, reason: str) -> None:
        """Have `finish` report `reason` in place of a normal one, because something is known to be missing."""
        self._incomplete = self._incomplete or reason

    def finish(self, reason: str | None, out: list[Chunk]) -> None:
        """End the open parts and the answer.

        Args:
            reason: None, "stop" or "tool-calls" for a whole answer, "content-filter" for a declined one and "error"
                for a failed one. Any other, such as "length", makes it incomplete.
            out: Takes the chunks.
        """
        normal = reason in _NORMAL_REASONS
        for part in list(self._open):
            part.end(out, cut=not normal)
        if normal:
            reason = self._incomplete or ("tool-calls" if self._waiting else reason)
        out.append(c.Finish(reason))


def _json_object(text: str) -> Json | None:
    try:
        value = json_text.parse(text.encode())
    except (ValueError, RecursionError):
        return None
    return value if type(value) is dict and not json_text.is_deeper_than(value, LIMITS.json_depth) else None
