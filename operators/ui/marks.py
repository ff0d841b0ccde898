"""Sources, citations and the other marks of a text part, in the AI SDK's form."""

import re
from bisect import bisect_left
from collections.abc import Sequence

from ssepipe.operators.answer.citations.placing import PlacedMarks
from ssepipe.operators.answer.citations.sources import Source
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.chunks.base import typed
from ssepipe.operators.values.json_text import Json

_TWO_UNITS = re.compile("[\U00010000-\U0010ffff]")


def source_chunk(source: Source) -> Json:
    """For a source that is no part of the message. Its own fields go along as metadata."""
    kind, fields = _described(source)
    metadata = {"ssepipe": source.raw}
    return {"type": f"source-{kind}", "sourceId": str(source.source_id), **fields, "providerMetadata": metadata}


def _described(source: Source) -> tuple[str, Json]:
    title = typed(source.title, str)
    if url := source.url:
        return "url", {"url": url, **({"title": title} if title else {})}
    return "document", {"mediaType": typed(source.raw.get("mediaType"), str) or "text/plain", "title": title or ""}


def with_marks(part: Json, marks: Sequence[Chunk]) -> Json:
    """A text part with its citations, and its other marks as metadata. Offsets count UTF-16 units, as in JavaScript."""
    placed = PlacedMarks()
    placed.add(part["text"], marks)
    wide = [found.start() for found in _TWO_UNITS.finditer(part["text"])]

    def span(start: int, end: int) -> Json:
        return {"startIndex": start + bisect_left(wide, start), "endIndex": end + bisect_left(wide, end)}

    citations = [
        {"source": _cited(source), **span(citation.start, citation.end)}
        for citation in placed.citations
        for source in citation.sources
    ]
    others = {
        "passages": [{**span(p.start, p.end), "kind": p.kind, "authority": p.authority} for p in placed.passages],
        "misses": [{**span(m.start, m.end), "invented": m.invented} for m in placed.misses],
        "cards": [
            {**span(card.offset, card.offset), "sourceId": str(card.source.source_id)}
            for card in placed.cards
            if card.source and card.offset is not None
        ],
    }
    if any(others.values()):
        part = {**part, "providerMetadata": {**(typed(part.get("providerMetadata"), dict) or {}), "ssepipe": others}}
    return {"citations": citations, **part} if citations else part


def _cited(source: Source) -> Json:
    kind, fields = _described(source)
    return {"type": "source", "sourceType": kind, "id": str(source.source_id), **fields}
