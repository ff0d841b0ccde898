"""Frames to typed chunks."""

from collections.abc import Callable
from typing import Any, Literal
from weakref import WeakKeyDictionary

import attrs
import msgspec
from reactivex import Observable, abc

from ssepipe.operators.answer.citations.keeper import CitationKeeper
from ssepipe.operators.chunks import Chunk, Data, Event, Origin, Restarted, TextDelta, Unknown
from ssepipe.operators.chunks.structuring import STRUCTURE_ERRORS, DecisiveMisfit, build, strict_builder
from ssepipe.operators.core.context import Context
from ssepipe.operators.core.frame import DONE, Frame, Joined
from ssepipe.operators.core.notices import Done, HalfCharacter, Notice, Responded, Restoring
from ssepipe.operators.core.stage import Operator, Receiver, Stage, lift, operator, own_on_next
from ssepipe.operators.dedupe_by_cursor import Deduper
from ssepipe.operators.protocol import registry
from ssepipe.operators.protocol.delta_runs import joined_deltas, joining_translator
from ssepipe.operators.protocol.dialect import PLAIN, Dialect
from ssepipe.operators.protocol.translator import DONE_EVENT
from ssepipe.operators.state.progress import Progress
from ssepipe.operators.values import json_text
from ssepipe.operators.values.errors import LimitExceeded, ProtocolError
from ssepipe.operators.values.limits import LIMITS, Limits

_KEEPALIVES = ("ping", "keepalive")  # events that some servers send in place of a comment
_NO_CHUNK: Any = object()

# By chunk type, and kept from stream to stream: a short one would spend much of its time looking them up.
_BUILDERS: WeakKeyDictionary[Dialect, dict[str, Callable[[Any], Chunk]]] = WeakKeyDictionary()


class _Delta(msgspec.Struct, gc=False):
    """Most frames are plain text deltas, which this reads quickly. It refuses any other as soon as it can tell."""

    type: Literal["text-delta"]
    id: str
    delta: str
    providerMetadata: None = None


_read_delta = msgspec.json.Decoder(_Delta).decode
_new: Any = object.__new__


class _Decoder(Stage[Frame, Chunk]):
    """It sets the dialect of `progress`, and gives each chunk its `origin`."""

    __slots__ = ("_builders", "_guessing", "_joining", "_limits", "_longest_delta", "_origin", "_progress")
    on_next = own_on_next()

    def __init__(self, progress: Progress, limits: Limits) -> None:
        self._progress, self._limits = progress, limits
        self._origin = Origin(progress)
        self._guessing = progress.dialect is PLAIN
        self._adopt(progress.dialect)

    def _adopt(self, dialect: Dialect) -> None:
        if dialect is not self._progress.dialect:
            self._progress.use(dialect)
        self._builders = {} if self._guessing else _BUILDERS.setdefault(dialect, {})
        is_stock = dialect is not PLAIN and not dialect.translator and dialect.chunk_class("text-delta") is TextDelta
        # A longer frame could hide a field that is nested too deep, since each level takes two brackets.
        self._longest_delta = 2 * self._limits.json_depth if is_stock else -1
        self._joining = joining_translator(dialect.translator)

    def start(self, context: Context) -> Context:
        return attrs.evolve(context, progress=None, preprocess=self._progress.dialect.preprocess)

    def hear(self, notice: Notice, out: list[Chunk]) -> None:
        if isinstance(notice, Restoring):
            self._origin = Origin(self._progress, notice.received_at)
        elif isinstance(notice, Responded) and self._progress.dialect is PLAIN:
            self._adopt(registry.recognise(notice.headers, []) or PLAIN)

    def feed(self, frames: list[Frame], out: list[Chunk], may_join: bool = True) -> None:
        progress, origin, longest = self._progress, self._origin, self._longest_delta
        echoes_ids = progress.dialect.resumes == "id"  # as they are spelt, leading zeros included
        if len(frames) > 2 and may_join:
            if self._joining and progress.is_unlogged():
                for run in joined_deltas(frames, self._joining, origin):
                    out.append(run) if isinstance(run, Event) else self.feed(run, out, may_join=False)
                return
            if longest > 0 and not echoes_ids and progress.result_only() and progress.delivered.takes_joined(frames):
                frames = self._join(frames, out)
        for frame in frames:
            payload = frame.payload
            try:
                plain = _read_delta(payload) if len(payload) <= longest else None
            except ValueError:
                plain = None
            if plain is None:
                self._decode(frame, out)
                continue
            chunk = _new(TextDelta)  # in half the time of its constructor
            chunk.id, chunk.delta, chunk.provider_metadata = plain.id, plain.delta, None
            chunk.cursor, chunk.origin, chunk.payload = frame.cursor, origin, payload
            chunk.event_id, chunk.mistyped = None, ()
            if (echoes_ids or frame.cursor is None) and frame.raw_id:
                self._keep_id(frame, chunk)
            out.append(chunk)

    def _join(self, frames: list[Frame], out: list[Chunk]) -> list[Frame]:
        """When nobody will see single chunks, neighbouring deltas become one chunk, which spares every later stage.

        Returns the frames that follow one without a chunk, such as `[DONE]`, after which deltas may be repeats.
        """
        longest, start = self._longest_delta, 0
        deltas = map(_read_delta, [frame.payload if len(frame.payload) <= longest else b"" for frame in frames])
        while True:
            run: list[_Delta] = []
            try:  # noqa: SIM105 (`suppress` takes longer than the chunk that follows)
                run += deltas
            except ValueError:
                pass
            stop = start + len(run)
            if run:
                part_id = run[0].id
                if len(texts := [plain.delta for plain in run if plain.id == part_id]) < len(run):
                    self.feed(frames[start:stop], out, may_join=False)
                else:
                    chunk = TextDelta(part_id, "".join(texts), cursor=frames[stop - 1].cursor, origin=self._origin)
                    chunk.payload = joined = Joined()
                    joined.frames = frames[start:stop]
                    out.append(chunk)
            start = stop + 1
            if stop == len(frames) or not self._decode(frames[stop], out):
                return frames[start:]

    def _keep_id(self, frame: Frame, chunk: Chunk) -> None:
        chunk.event_id = frame.event_id
        if frame.cursor is None and self._progress.dialect.needs_integer_ids:
            raise ProtocolError(f"{_name(frame)} has an id that is not an integer")

    def _decode(self, frame: Frame, out: list[Chunk]) -> bool:
        """Returns whether the frame had a chunk."""
        payload, limits = frame.payload, self._limits
        if len(payload) > limits.json_values and json_text.holds_more_than(payload, limits.json_values):
            raise LimitExceeded(f"{_name(frame)} holds more than {limits.json_values:,} values (json_values)")
        try:
            fields = json_text.parse_strictly(payload)
        except (ValueError, RecursionError):
            if (fields := self._parse_slowly(frame, out)) is _NO_CHUNK:
                return False
        # Each level takes two brackets.
        if len(payload) > 2 * limits.json_depth and json_text.is_deeper_than(fields, limits.json_depth):
            raise self._too_deep(frame)
        try:
            chunk: Chunk | None = self._builders[fields["type"]](fields) if self._builders else None
        except STRUCTURE_ERRORS:
            chunk = None
        if chunk is None and (chunk := self._build_slowly(frame, fields)) is None:
            return False
        chunk.payload, chunk.origin = payload, self._origin
        chunk.cursor = frame.cursor if chunk.cursor is None else chunk.cursor
        if frame.raw_id and (frame.cursor is None or self._progress.dialect.resumes == "id"):
            self._keep_id(frame, chunk)
        out.append(chunk)
        return True

    def _parse_slowly(self, frame: Frame, out: list[Chunk]) -> Any:
        if frame.payload.strip() == DONE:
            if self._progress.dialect.translator:
                out.append(Event(DONE_EVENT, DONE_EVENT, origin=self._origin))
            self.announce(Done(), out)
        if not frame.has_data or frame.event in _KEEPALIVES:
            return _NO_CHUNK
        try:
            fields = json_text.parse(frame.payload)
        except RecursionError:
            raise self._too_deep(frame) from None
        except ValueError:
            hint = ": its lines are events that no blank line separates" if _holds_several(frame) else ""
            raise ProtocolError(f"{_name(frame)} is not valid JSON{hint}") from None
        self.announce(HalfCharacter(), out)
        return fields

    def _build_slowly(self, frame: Frame, fields: Any) -> Chunk | None:
        """For the first chunk of each type, for those that do not fit their class, and for another protocol's."""
        kind = fields.get("type") if isinstance(fields, dict) else None
        if self._guessing and isinstance(fields, dict):
            self._guess(frame, fields)
        dialect = self._progress.dialect
        if dialect.translator and kind != Restarted.type:
            event = Event(kind if frame.event == "message" and isinstance(kind, str) else frame.event, fields)
            event.cursor = dialect.cursor_of(event) if dialect.cursor_of else None
            return event
        if not isinstance(kind, str):
            if frame.event in _KEEPALIVES:
                return None
            raise ProtocolError(f"{_name(frame)} is not a JSON object with a string 'type'")
        cls = dialect.chunk_class(kind) or (Data if kind.startswith("data-") else Unknown)
        if len(self._builders) < 1000 and len(kind) < 100:  # a service can invent types without end
            self._builders[kind] = strict_builder(cls)
        try:
            return build(cls, fields)
        except DecisiveMisfit as field:
            raise ProtocolError(f"{_name(frame)}, a {kind}, has a missing or mistyped '{field}'") from None

    def _guess(self, frame: Frame, fields: dict[str, Any]) -> None:
        """The first event decides. Only a dialect's own chunk type can still correct a guess of the stock protocol."""
        found = registry.recognise({}, [fields], frame.raw_id)
        if self._progress.dialect is PLAIN or (found and found.prefix):
            self._guessing = found is None
            self._adopt(found or registry.stock(with_ids=bool(frame.raw_id)))

    def _too_deep(self, frame: Frame) -> LimitExceeded:
        return LimitExceeded(f"{_name(frame)} is nested deeper than {self._limits.json_depth} levels (json_depth)")


def _name(frame: Frame) -> str:
    return f"frame {frame.number}" + (f" (id {frame.id[:40]})" if frame.id else "")


def _holds_several(frame: Frame) -> bool:
    first, _, rest = frame.payload.partition(b"\n")
    try:
        return bool(rest) and isinstance(json_text.parse(first), dict)
    except (ValueError, RecursionError):
        return False


def decode(dialect: Dialect | str | None = None, *, limits: Limits = LIMITS) -> Operator[Frame, Chunk]:
    """Parse each frame's JSON into its chunk class, or into an `Event` for a dialect that has a translator.

    Args:
        dialect: Without one it reads the stock protocol, unless a response header or the events show another.
        limits: Its `json_depth` and `json_values` apply.
    """
    return operator(_attach, registry.named(dialect), limits)


def _attach(
    dialect: Dialect | None, limits: Limits, source: Observable[Frame], receiver: Receiver[Chunk], context: Context
) -> abc.DisposableBase:
    if (progress := context.progress) is None:  # no dedupe follows, but `assemble` needs the evidence
        tracked = lift(lambda: Deduper(Progress(limits=limits, drops_repeats=False)))
        return CitationKeeper().attach(tracked(decode(dialect, limits=limits)(source)), receiver, context)
    if dialect and progress.dialect is not dialect:
        progress.use(dialect)
    return _Decoder(progress, limits).attach(source, receiver, context)
