"""Frames to typed chunks."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from ssepipe.operators import dialects
from ssepipe.operators.chunks.base import Chunk, Data, Unknown
from ssepipe.operators.chunks.structuring import MISFIT, DecisiveMisfit, build, strict_builder
from ssepipe.operators.core.context import Flow
from ssepipe.operators.core.notices import Done, HalfCharacter, Notice, Responded, Speaking
from ssepipe.operators.core.stage import Operator, Stage, lift
from ssepipe.operators.dialects import Dialect
from ssepipe.operators.frame import DONE, Frame
from ssepipe.operators.values import json_text
from ssepipe.operators.values.errors import LimitExceeded, ProtocolError
from ssepipe.operators.values.limits import LIMITS, Limits

_KEEPALIVES = ("ping", "keepalive")  # events that some servers send in place of a comment

# By chunk type, and kept from stream to stream: a short one would spend much of its time looking them up.
_BUILDERS: WeakKeyDictionary[Dialect, dict[str, Callable[[Any], Chunk]]] = WeakKeyDictionary()


class _Decoder(Stage[Frame, Chunk]):
    def __init__(self, dialect: Dialect | None, limits: Limits) -> None:
        self._dialect = dialect
        self._guessing = dialect is None
        self._depth = limits.json_depth
        self._builders = {} if dialect is None else _BUILDERS.setdefault(dialect, {})

    def start(self, flow: Flow) -> Flow:
        if self._dialect:
            flow.notify(Speaking(self._dialect))
        return flow

    def hear(self, notice: Notice, out: list[Chunk]) -> None:
        if self._dialect is None and isinstance(notice, Responded) and (sender := dialects.sending(notice.headers)):
            self._dialect = sender
            self.announce(Speaking(sender, guessed=True), out)

    def feed(self, frames: list[Frame], out: list[Chunk]) -> None:
        parse, builders = json_text.parse_strictly, self._builders
        shallow_size = 2 * self._depth  # each level takes two brackets
        for frame in frames:
            payload = frame.payload
            try:
                fields = parse(payload)
            except (ValueError, RecursionError):
                if self._is_not_a_chunk(frame, out):
                    continue
                fields = self._parse_with_care(frame, out)
            if len(payload) > shallow_size and json_text.is_deeper_than(fields, self._depth):
                raise self._too_deep(frame)
            try:
                chunk = builders[fields["type"]](fields)
            except MISFIT:
                if frame.event in _KEEPALIVES and not (isinstance(fields, dict) and "type" in fields):
                    continue
                chunk = self._build_with_care(frame, fields, out)
            chunk.payload = payload
            chunk.cursor = frame.cursor
            if frame.cursor is None and frame.raw_id and self._dialect and self._dialect.resumes == "cursor":
                raise ProtocolError(f"{_name(frame)} has an id that is not an integer")
            out.append(chunk)

    def _is_not_a_chunk(self, frame: Frame, out: list[Chunk]) -> bool:
        content = frame.payload.strip()
        if content == DONE:
            self.announce(Done(), out)
        return content in (b"", DONE) or frame.event in _KEEPALIVES

    def _parse_with_care(self, frame: Frame, out: list[Chunk]) -> Any:
        try:
            fields = json_text.parse(frame.payload)
        except RecursionError:
            raise self._too_deep(frame) from None
        except ValueError:
            raise ProtocolError(f"{_name(frame)} is not valid JSON") from None
        self.announce(HalfCharacter(), out)
        return fields

    def _build_with_care(self, frame: Frame, fields: Any, out: list[Chunk]) -> Chunk:
        """For the first chunk of each type, and for those that do not fit their class."""
        kind = fields.get("type") if isinstance(fields, dict) else None
        if not isinstance(kind, str):
            raise ProtocolError(f"{_name(frame)} is not a JSON object with a string 'type'")
        cls = self._dialect_for(frame, kind, out).chunk_class(kind)
        cls = cls or (Data if kind.startswith("data-") else Unknown)
        if len(self._builders) < 1000 and len(kind) < 100:  # a service can invent types without end
            self._builders[kind] = strict_builder(cls)
        try:
            return build(cls, fields)
        except DecisiveMisfit as field:
            raise ProtocolError(f"{_name(frame)}, a {kind}, has a missing or mistyped '{field}'") from None

    def _dialect_for(self, frame: Frame, kind: str, out: list[Chunk]) -> Dialect:
        if self._dialect is None or (self._guessing and dialects.owning(kind) not in (None, self._dialect)):
            self._dialect = dialects.guess(kind, numbered=frame.cursor is not None)
            self.announce(Speaking(self._dialect, guessed=True), out)
        return self._dialect

    def _too_deep(self, frame: Frame) -> LimitExceeded:
        return LimitExceeded(f"{_name(frame)} is nested deeper than {self._depth} levels (json_depth)")


def _name(frame: Frame) -> str:
    return f"frame {frame.number}" + (f" (id {frame.id[:40]})" if frame.id else "")


def decode(dialect: Dialect | str | None = None, *, limits: Limits = LIMITS) -> Operator[Frame, Chunk]:
    """Parse each frame's JSON into its chunk class, and tell the operators downstream the dialect.

    Without a dialect it reads the stock protocol, unless a response header or a chunk type names another.
    """
    chosen = dialects.named(dialect)
    return lift(lambda: _Decoder(chosen, limits))
