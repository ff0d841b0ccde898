"""Moves the marks of each text part onto the whole text."""

from collections.abc import Iterable
from typing import Any

from ssepipe.operators.answer.citations.sources import Source
from ssepipe.operators.answer.citations.values import (
    Card,
    CardPlaced,
    Citation,
    CitationMissed,
    Cited,
    Passage,
    PassageMarked,
)
from ssepipe.operators.answer.message.parts import Part, TextPart


def text_with_marks(parts: Iterable[Part], announced: Iterable[Source]) -> dict[str, Any]:
    """The fields of a `Result` that come from its text parts."""
    texts: list[str] = []
    citations: list[Citation] = []
    passages: list[Passage] = []
    cards: list[Card] = []
    missed: list[CitationMissed] = []
    sources: dict[object, Source] = {source.source_id: source for source in announced}
    at = 0
    for part in parts:
        if part.fields["type"] in ("source-url", "source-document"):
            source = _source_of(part)
            sources[source.source_id, source.url] = source  # a later step may give the same id to another page
        if part.fields["type"] != "text":
            continue
        text, marks = (str(part.text), part.marks) if isinstance(part, TextPart) else (part.fields["text"], [])
        for mark in marks:
            if isinstance(mark, Cited):
                citations.append(Citation(at + mark.start, at + mark.end, mark.claim, mark.sources))
            elif isinstance(mark, PassageMarked):
                marked = text[mark.start : mark.end]
                passages.append(Passage(at + mark.start, at + mark.end, marked, mark.kind, mark.authority))
            elif isinstance(mark, CardPlaced):
                cards.append(Card(at + mark.offset, mark.source))
            elif isinstance(mark, CitationMissed):
                missed.append(mark)
        texts.append(text)
        at += len(text)
    listed = {source.source_id for source in sources.values()}
    for citation in citations:
        sources |= {source.source_id: source for source in citation.sources if source.source_id not in listed}
    return {
        "text": "".join(texts),
        "citations": sorted(citations, key=lambda citation: (citation.start, citation.end)),
        "sources": list(sources.values()),
        "passages": sorted(passages, key=lambda passage: passage.start),
        "cards": sorted(cards, key=lambda card: card.offset or 0),
        "invented_count": sum(miss.invented for miss in missed),
        "unresolved_ids": list(dict.fromkeys(miss.source_id for miss in missed if not miss.invented)),
    }


def _source_of(part: Part) -> Source:
    source_id = part.fields.get("sourceId")
    return Source.from_wire(part.fields | {"sourceId": "" if source_id is None else str(source_id)})
