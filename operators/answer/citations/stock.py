"""The citations on the stock protocol's `text-end`."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import attrs

from ssepipe.operators.answer.citations.sentences import LOOK_BACK, last_sentence
from ssepipe.operators.answer.citations.sources import Source
from ssepipe.operators.answer.citations.spacing import INSIDE_WORD
from ssepipe.operators.answer.citations.values import Cited
from ssepipe.operators.chunks import TextEnd
from ssepipe.operators.chunks.base import typed
from ssepipe.operators.values.json_text import Json

Span = tuple[int, int]
_NO_WORDS = {"startIndex": -1, "endIndex": -1}  # for a citation whose claim an operator has changed


def cited_sources(citations: Any) -> Iterator[tuple[Source, Json]]:
    """Each of a part's `citations` that names a source, with that source."""
    for citation in typed(citations, list) or ():
        given = typed(citation.get("source"), dict) if isinstance(citation, dict) else None
        if given and isinstance(given.get("id"), str):
            fields = {name: value for name, value in given.items() if name not in ("id", "sourceType")}
            fields |= {"type": f"source-{given.get('sourceType')}", "sourceId": given["id"]}
            yield Source.from_wire(fields), citation


def stock_citations(text: str, citations: Any, listed: dict[str, Source]) -> tuple[list[Cited], int]:
    """The marks for a part's `citations`, and how many have lost their words.

    `listed` has the sources so far by URL, and gets the new ones.
    """
    offsets = _Offsets(text)
    spans: dict[Span | None, dict[object, Source]] = {}
    for source, citation in cited_sources(citations):
        source = listed.setdefault(source.url, source) if source.url else source
        spans.setdefault(offsets.claim(citation), {})[source.source_id] = source
    marks = [Cited("", 0, *span, text[slice(*span)], list(found.values())) for span, found in spans.items() if span]
    return marks, len(spans.get(None, ()))


def with_moved_citations(end: TextEnd, text: str, move: Callable[[list[Span]], Iterable[Span | None]]) -> TextEnd:
    """`end` for its part's new `text`. `move` gives each claim's span in that, or None if its words are gone."""
    before, after = _Offsets(end.counted_in or ""), _Offsets(text)
    citations = copy.deepcopy(end.citations)
    claims = [(citation, before.claim(citation)) for _, citation in cited_sources(citations)]
    spans = sorted({span for _, span in claims if span and span != (0, len(end.counted_in or ""))})
    moved = dict(zip(spans, move(spans), strict=True))
    for citation, span in claims:
        if span and span in moved:
            citation.update(after.fields(moved[span]))
        elif span:  # all of the part
            for name in _NO_WORDS:
                citation.pop(name, None)
    new = attrs.evolve(end, citations=citations)
    new.counted_in = text
    return new


class _Offsets:
    """The SDK passes on each provider's offsets, which count code points, UTF-16 units or UTF-8 bytes."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._tables: list[dict[int, int]] = []
        for encoding, width in () if text.isascii() else (("utf-16-le", 2), ("utf-8", 1)):
            self._tables.append(table := {0: 0})
            offset = 0
            for at, character in enumerate(text, 1):
                offset += len(character.encode(encoding)) // width
                table[offset] = at

    @cached_property
    def _units(self) -> list[Sequence[int]]:
        """Each character's offset, in each way of counting. Only writing offsets needs them."""
        return [*map(list, self._tables), range(len(self._text) + 1)]

    def fields(self, span: Span | None) -> Json:
        """The offsets for a span, in a way of counting that `claim` reads back as that span."""
        for units in self._units if span else ():
            fields = {name: units[at] for name, at in zip(_NO_WORDS, span or (), strict=True)}
            if self.claim(fields) == span:
                return fields
        return _NO_WORDS

    def claim(self, citation: Json) -> Span | None:
        """The span, if just one way of counting frames whole words. Otherwise the claim is all of the part."""
        text, start, end = self._text, typed(citation.get("startIndex"), int), typed(citation.get("endIndex"), int)
        if start == end == -1:
            return None
        if start is None or end is None:
            return 0, len(text)
        readings = {(start, end), *((table.get(start, -1), table.get(end, -1)) for table in self._tables)}
        fitting = [span for span in readings if 0 <= span[0] < span[1] <= len(text)]
        if len(fitting) > 1:
            fitting = [span for span in fitting if self._frames_words(*span)]
        if len(fitting) != 1:
            return 0, len(text)
        start, end = fitting[0]
        if text.startswith(("[", "(["), start) and text.endswith(")", 0, end):  # a link, which follows its claim
            floor = max(start - LOOK_BACK, 0)
            first, last = last_sentence(text[floor:start])
            return (floor + first, floor + last) if first < last else (start, end)
        return start, end

    def _frames_words(self, start: int, end: int) -> bool:
        text = self._text
        ragged = text[start].isspace() or text[end - 1].isspace()
        return not (ragged or INSIDE_WORD.match(text, start) or INSIDE_WORD.match(text, end))
