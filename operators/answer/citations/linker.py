"""Matches the ids in tags with their sources, which may arrive before or after them."""

from collections.abc import Iterable
from typing import NamedTuple

from ssepipe.operators.answer.citations.sources import Source
from ssepipe.operators.answer.citations.values import CardPlaced, CitationMissed, Cited
from ssepipe.operators.chunks import Chunk


class _Waiting(NamedTuple):
    mark: Cited
    source_ids: tuple[int | None, ...]
    is_card: bool


class Linker:
    """Each method appends to `out` the marks that it completes."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self._sources: dict[object, Source] = {source.source_id: source for source in sources}
        self._waiting: dict[object, list[_Waiting]] = {}  # by the first id that each still lacks

    def link(self, mark: Cited, source_ids: tuple[int | None, ...], is_card: bool, out: list[Chunk]) -> None:
        """Fill in `mark.sources`, now or when they come. For a calculator tag, the mark has no claim."""
        found = mark.sources
        while (count := len(found)) < len(source_ids):  # from where it last stopped, so that late sources stay linear
            if (source := self._sources.get(source_ids[count])) is None:
                self._waiting.setdefault(source_ids[count], []).append(_Waiting(mark, source_ids, is_card))
                return
            found.append(source)
        out.append(_card(mark) if is_card else mark)

    def add(self, sources: list[Source], out: list[Chunk]) -> None:
        """Note sources that have arrived."""
        self._sources |= {source.source_id: source for source in sources}
        for source in sources:
            for waiting in self._waiting.pop(source.source_id, ()):
                self.link(*waiting, out)

    def close(self, out: list[Chunk], *, all_arrived: bool) -> None:
        """No more sources will come. If `all_arrived`, an id that matches none is invented."""
        left = [waiting for same_id in self._waiting.values() for waiting in same_id]
        for mark, source_ids, is_card in sorted(left, key=lambda waiting: (waiting.mark.part, waiting.mark.start)):
            mark.sources = [self._sources[id] for id in source_ids if id in self._sources]
            if mark.sources:
                out.append(_card(mark) if is_card else mark)
            out += [
                CitationMissed(mark.part_id, mark.part, id, all_arrived or id is None, mark.start, mark.end, mark.claim)
                for id in source_ids
                if id not in self._sources
            ]


def _card(mark: Cited) -> CardPlaced:
    return CardPlaced(mark.part_id, mark.part, mark.start, mark.sources[0])
