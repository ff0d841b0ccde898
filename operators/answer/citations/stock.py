"""The citations on the stock protocol's `text-end`."""

from collections.abc import Iterator
from typing import Any

from ssepipe.operators.answer.citations.sentences import LOOK_BACK, last_sentence
from ssepipe.operators.answer.citations.sources import Source
from ssepipe.operators.answer.citations.spacing import INSIDE_WORD
from ssepipe.operators.answer.citations.values import Cited
from ssepipe.operators.chunks.base import typed
from ssepipe.operators.values.json_text import Json


def cited_sources(citations: Any) -> Iterator[tuple[Source, Json]]:
    """Each of a part's `citations` that names a source, with that source."""
    for citation in typed(citations, list) or ():
        given = typed(citation.get("source"), dict) if isinstance(citation, dict) else None
        if given and isinstance(given.get("id"), str):
            fields = {name: value for name, value in given.items() if name not in ("id", "sourceType")}
            fields |= {"type": f"source-{given.get('sourceType')}", "sourceId": given["id"]}
            yield Source.from_wire(fields), citation


def stock_citations(text: str, citations: Any, listed: dict[str, Source]) -> list[Cited]:
    """The marks for a part's `citations`. `listed` has the sources so far by URL, and gets the new ones."""
    offsets = _Offsets(text)
    spans: dict[tuple[int, int], dict[object, Source]] = {}
    for source, citation in cited_sources(citations):
        source = listed.setdefault(source.url, source) if source.url else source
        span = offsets.claim(typed(citation.get("startIndex"), int), typed(citation.get("endIndex"), int))
        spans.setdefault(span, {})[source.source_id] = source
    return [Cited("", 0, start, end, text[start:end], list(found.values())) for (start, end), found in spans.items()]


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

    def claim(self, start: int | None, end: int | None) -> tuple[int, int]:
        """The span, if just one way of counting frames whole words. Otherwise the claim is all of the part."""
        text = self._text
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
