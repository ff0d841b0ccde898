"""Takes citation tags out of the text and matches them with their sources."""

from collections.abc import Iterable

from reactivex import compose

from ssepipe.operators.answer.citations.linker import Linker
from ssepipe.operators.answer.citations.part import MarkedPart
from ssepipe.operators.answer.citations.sources import Source, Sources
from ssepipe.operators.chunks import Chunk, Data, Finish, Origin, ResetStep, Restarted, TextDelta, TextEnd, TextStart
from ssepipe.operators.chunks.structuring import DecisiveMisfit, build
from ssepipe.operators.core.stage import Operator, Stage, lift
from ssepipe.operators.mend_characters import mend_characters
from ssepipe.operators.one_answer import one_answer
from ssepipe.operators.values.errors import ProtocolError
from ssepipe.operators.values.limits import LIMITS, Limits


class _Resolver(Stage[Chunk, Chunk]):
    def __init__(self, earlier: list[Source], knows_all_sources: bool, limits: Limits) -> None:
        self._earlier, self._knows_all_sources, self._limit = earlier, knows_all_sources, limits.held_markup
        self._origin: Origin | None = None
        self._start_over()

    def _start_over(self) -> None:
        self._linker = Linker(self._earlier)
        self._open: dict[str, MarkedPart] = {}
        self._parts_opened = 0
        self._latest: MarkedPart | None = None
        self._saw_finish = False

    def feed(self, chunks: list[Chunk], out: list[Chunk]) -> None:
        part_id = None
        self._origin = chunks[-1].origin or self._origin
        for chunk in chunks:
            if type(chunk) is not TextDelta:
                self._see(chunk, out)
                part_id = None
                continue
            if chunk.id != part_id:
                part_id = chunk.id
                if part_id not in self._open:
                    self._see(TextStart(part_id), out)
                part = self._open[part_id]
            if part.idle and (delta := chunk.delta) and "<" not in delta:
                part.pieces.append(delta)
                out.append(chunk)
            else:
                part.feed(chunk, out)

    def _stamp(self, out: list[Chunk], first: int = 0) -> None:
        for chunk in out[first:]:
            if chunk.origin is None:
                chunk.origin = self._origin

    def _see(self, chunk: Chunk, out: list[Chunk]) -> None:
        first = len(out)
        if isinstance(chunk, Data) and chunk.type == Sources.type:
            chunk = _typed_sources(chunk)
        if isinstance(chunk, TextStart | TextEnd) and (part := self._open.pop(chunk.id, None)):
            part.close(out)
        if isinstance(chunk, TextStart):
            part = self._open[chunk.id] = MarkedPart(chunk.id, self._parts_opened, self._limit, self._linker)
            if self._latest:
                part.follow(self._latest)
            self._latest = part
            self._parts_opened += 1
        elif isinstance(chunk, ResetStep):
            self._close_all(out, cut=True)
            self._latest = None
        elif isinstance(chunk, Restarted):
            self._start_over()
        if isinstance(chunk, Finish):
            self._saw_finish = chunk.finish_reason in (None, "stop", "tool-calls")
        out.append(chunk)
        if isinstance(chunk, Sources):
            self._linker.add(chunk.data.sources, out)
        self._stamp(out, first)

    def _close_all(self, out: list[Chunk], *, cut: bool) -> None:
        for part in self._open.values():
            part.close(out, cut=cut)
        self._open.clear()

    def end(self, error: Exception | None, out: list[Chunk]) -> Exception | None:
        self._close_all(out, cut=not self._saw_finish)
        # After a cut, the source may simply not have arrived.
        self._linker.close(out, all_arrived=self._saw_finish and self._knows_all_sources)
        self._stamp(out)
        return error


def _typed_sources(chunk: Data) -> Chunk:
    """For a decoder that was not told the dialect."""
    try:
        sources = build(Sources, chunk.raw)
    except DecisiveMisfit as field:
        raise ProtocolError(f"a {chunk.type} frame has a missing or mistyped '{field}'") from None
    sources.cursor, sources.payload = chunk.cursor, chunk.payload
    return sources


def resolve_citations(
    sources: Iterable[Source] = (), *, knows_all_sources: bool = True, limits: Limits = LIMITS
) -> Operator[Chunk, Chunk]:
    """Strip the tags from text deltas. Emit `Cited`, `PassageMarked` and `CardPlaced` for what they marked.

    Text flows at once; a mark follows when its sources are known. Indexes that still match nothing at the end
    become `CitationMissed`. `sources` are those of the thread's earlier answers; pass
    `knows_all_sources=False` if some are missing, so that a miss is not called invented.
    """
    return compose(one_answer(), mend_characters(), resolver(sources, knows_all_sources, limits))


def resolver(sources: Iterable[Source], knows_all_sources: bool, limits: Limits) -> Operator[Chunk, Chunk]:
    """The operator alone, for the mended chunks of one answer."""
    earlier = list(sources)
    return lift(lambda: _Resolver(earlier, knows_all_sources, limits))
