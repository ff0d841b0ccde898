"""Takes citation tags out of the text and matches them with their sources."""

from collections.abc import Iterable

from reactivex import compose

from ssepipe.operators.answer.citations.part import MarkedPart, Reference
from ssepipe.operators.answer.citations.sources import Source, Sources
from ssepipe.operators.chunks import Chunk, Data, Finish, ResetStep, Restarted, TextDelta, TextEnd, TextStart
from ssepipe.operators.chunks.structuring import DecisiveMisfit, build
from ssepipe.operators.core.stage import Operator, Stage, lift
from ssepipe.operators.mend_characters import mend_characters
from ssepipe.operators.values.errors import ProtocolError
from ssepipe.operators.values.limits import LIMITS, Limits


class _Resolver(Stage[Chunk, Chunk]):
    def __init__(self, earlier: list[Source], knows_all_sources: bool, limits: Limits) -> None:
        self._earlier, self._knows_all_sources, self._limit = earlier, knows_all_sources, limits.held_markup
        self._start_over()

    def _start_over(self) -> None:
        self._sources: dict[object, Source] = {source.source_id: source for source in self._earlier}
        self._open: dict[str, MarkedPart] = {}
        self._parts_opened = 0
        self._latest: MarkedPart | None = None
        self._waiting: dict[object, list[Reference]] = {}  # by one id that each still lacks
        self._saw_finish = False

    def feed(self, chunks: list[Chunk], out: list[Chunk]) -> None:
        for chunk in chunks:
            if type(chunk) is not TextDelta:
                self._see(chunk, out)
                continue
            part = self._open.get(chunk.id)
            if part is None:
                self._see(TextStart(chunk.id), out)
                part = self._open[chunk.id]
            if part.idle and (delta := chunk.delta) and "<" not in delta:
                part.pieces.append(delta)
                out.append(chunk)
            else:
                part.feed(chunk, out)

    def _see(self, chunk: Chunk, out: list[Chunk]) -> None:
        if isinstance(chunk, Data) and chunk.type == Sources.type:
            chunk = _typed_sources(chunk)
        if isinstance(chunk, TextStart | TextEnd) and (part := self._open.pop(chunk.id, None)):
            part.close(out)
        if isinstance(chunk, TextStart):
            part = self._open[chunk.id] = MarkedPart(chunk.id, self._parts_opened, self._limit, self._refer)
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
            self._sources |= {source.source_id: source for source in chunk.data.sources}
            for source in chunk.data.sources:
                for reference in self._waiting.pop(source.source_id, ()):
                    self._refer(reference, out)

    def _refer(self, reference: Reference, out: list[Chunk]) -> None:
        ids, found = reference.source_ids, reference.found
        while len(found) < len(ids):  # from where it last stopped, since sources may come one at a time
            if (source := self._sources.get(ids[len(found)])) is None:
                self._waiting.setdefault(ids[len(found)], []).append(reference)
                return
            found.append(source)
        out.append(reference.mark())

    def _close_all(self, out: list[Chunk], *, cut: bool) -> None:
        for part in self._open.values():
            part.close(out, cut=cut)
        self._open.clear()

    def end(self, error: Exception | None, out: list[Chunk]) -> Exception | None:
        self._close_all(out, cut=not self._saw_finish)
        # After a cut, the source may simply not have arrived.
        invented = self._saw_finish and self._knows_all_sources
        waiting = [reference for references in self._waiting.values() for reference in references]
        for reference in sorted(waiting, key=lambda reference: (reference.part, reference.start)):
            out += reference.last_marks(self._sources, all_arrived=invented)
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
    earlier = list(sources)
    return compose(mend_characters(), lift(lambda: _Resolver(earlier, knows_all_sources, limits)))
