"""Moves the marks of each text part onto the whole text, and checks that they still frame their words."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from operator import attrgetter
from typing import Any

from ssepipe.operators.answer.citations.sentences import sentence_spans
from ssepipe.operators.answer.citations.sources import Source
from ssepipe.operators.answer.citations.spacing import INSIDE_WORD
from ssepipe.operators.answer.citations.stock import stock_citations
from ssepipe.operators.answer.citations.values import (
    Card,
    CardPlaced,
    Citation,
    CitationMissed,
    Cited,
    Miss,
    Passage,
    PassageMarked,
    TagDropped,
    TextSpan,
)
from ssepipe.operators.answer.message.parts import Part, TextPart
from ssepipe.operators.chunks import Chunk

_BY_PLACE = attrgetter("start", "end")
_MOST_TAG_NAMES = 50
# Searching all of a text for each of its spans would be quadratic. Beyond this many, each is sought near its place.
_WHOLE_SEARCHES, _LEAST_REACH = 200, 2000


def text_with_marks(parts: Iterable[Part], announced: Iterable[Source]) -> dict[str, Any]:
    """The fields of a `Result` that come from its text and source parts."""
    placed = PlacedMarks()
    sources: dict[object, Source] = {source.source_id: source for source in announced}
    parts = list(parts)
    listed_parts = [_source_of(part) for part in parts if part.fields["type"] in ("source-url", "source-document")]
    # A later step may give the same id to another page.
    sources |= {(source.source_id, source.url): source for source in listed_parts}
    by_url = {source.url: source for source in listed_parts if source.url}
    for part in parts:
        if isinstance(part, TextPart) and part.fields["type"] == "text":
            text, cited = str(part.text), part.fields.get("citations")
            marks, lost = stock_citations(text, cited, by_url) if cited else ([], 0)
            placed.add(text, [*part.marks, *marks])
            if lost:
                placed.lost[Cited.type] += lost
        elif part.fields["type"] == "text":  # of a message that this answer continues
            placed.add(part.fields["text"], [])
    listed = {source.source_id for source in sources.values()}
    sources |= {s.source_id: s for citation in placed.citations for s in citation.sources if s.source_id not in listed}
    return {
        "text": "".join(placed.texts),
        "citations": placed.citations,
        "misses": placed.misses,
        "sources": list(sources.values()),
        "passages": placed.passages,
        "cards": placed.cards,
        "problems": placed.problems("the text"),
        **miss_counts(placed.misses),
    }


def miss_counts(misses: list[Miss]) -> dict[str, Any]:
    """The fields of a `Result` that sum up its misses."""
    return {
        "invented_count": sum(miss.invented for miss in misses),
        "unresolved_ids": list(dict.fromkeys(miss.source_id for miss in misses if not miss.invented)),
    }


def uncited(text: str, citations: Iterable[Citation]) -> list[TextSpan]:
    """The sentences of `text` that no citation touches."""
    ahead = sorted(citations, key=_BY_PLACE, reverse=True)
    cited_until = 0
    found = []
    for start, end in sentence_spans(text):
        while ahead and ahead[-1].start < end:
            citation = ahead.pop()
            cited_until = max(cited_until, citation.start + len(citation.claim.rstrip()))
        # A citation with no words of its own stands after the sentence that it backs.
        if cited_until <= start and not (ahead and ahead[-1].start == ahead[-1].end == end):
            found.append(TextSpan(start, end, text[start:end]))
    return found


class PlacedMarks:
    """The marks of consecutive text parts, in order, with offsets into their joined text."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.citations: list[Citation] = []
        self.misses: list[Miss] = []
        self.passages: list[Passage] = []
        self.cards: list[Card] = []
        self.dropped_tags: dict[str, None] = {}
        self.lost: Counter[str] = Counter()
        self._length = 0

    def add(self, text: str, marks: Sequence[Chunk]) -> None:
        """Append a part."""
        if marks:
            self._place(text, marks)
        self.texts.append(text)
        self._length += len(text)

    def _place(self, text: str, marks: Sequence[Chunk]) -> None:
        at = self._length
        marked = sorted([m for m in marks if isinstance(m, (Cited, PassageMarked, CitationMissed))], key=_BY_PLACE)
        spans = [(mark.start, _words(mark, text)) for mark in marked]
        for mark, (_, words), start in zip(marked, spans, locate(text, spans), strict=True):
            if start is None:
                if not isinstance(mark, CitationMissed):
                    self.lost[mark.type] += 1
                    continue
                start, words = min(mark.start, len(text)), ""
            start += at
            if isinstance(mark, Cited):
                self.citations.append(Citation(start, start + len(words), words, mark.sources))
            elif isinstance(mark, PassageMarked):
                self.passages.append(Passage(start, start + len(words), words, mark.kind, mark.authority))
            else:
                self.misses.append(Miss(start, start + len(words), words, mark.source_id, mark.invented))
        if len(marked) < len(marks):
            cards = sorted((mark for mark in marks if isinstance(mark, CardPlaced)), key=attrgetter("offset"))
            self.cards += [Card(at + min(card.offset, len(text)), card.source) for card in cards]
            self.dropped_tags |= {mark.name: None for mark in marks if isinstance(mark, TagDropped)}

    def problems(self, place: str) -> list[str]:
        """What was dropped from `place`. Of the answer's words, only a tag's name is repeated."""
        return [
            *(
                f"the unknown tag <{name}> was dropped from {place}"
                for name in islice(self.dropped_tags, _MOST_TAG_NAMES)
            ),
            *(
                f"{count:,} {kind}{' was' if count == 1 else 's were'} dropped, because an operator changed {place}"
                for kind, count in self.lost.items()
            ),
        ]


def _words(mark: Cited | PassageMarked | CitationMissed, text: str) -> str:
    if not isinstance(mark, PassageMarked):
        return mark.claim
    return text[mark.start : mark.end] if mark.text is None else mark.text


def locate(text: str, spans: list[tuple[int, str]]) -> list[int | None]:
    """Where each span's words are now, given their old start. None if they are gone, or could be in several places."""
    moved = {words for start, words in spans if not text.startswith(words, start)}
    if not moved:
        return [start for start, _ in spans]
    places = Counter(words for _, words in set(spans))
    reach = max(_LEAST_REACH, _WHOLE_SEARCHES * len(text) // len(spans))
    starts: list[int | None] = []
    shift = 0
    for start, words in spans:
        found: int | None = start
        if words in moved:
            low, high = max(start + shift - reach, 0), start + shift + len(words) + reach
            found = _only_place(text, words, low, high) if places[words] == 1 else None
        shift = shift if found is None else found - start
        starts.append(found)
    return starts


def _only_place(text: str, words: str, low: int, high: int) -> int | None:
    start = text.find(words, low, high)
    if start < 0 or text.find(words, start + 1, high) >= 0:
        return None
    # "5 mg" is not to be found in "25 mg" or in "2.5 mg".
    return None if INSIDE_WORD.match(text, start) or INSIDE_WORD.match(text, start + len(words)) else start


def _source_of(part: Part) -> Source:
    source_id = part.fields.get("sourceId")
    return Source.from_wire(part.fields | {"sourceId": "" if source_id is None else str(source_id)})
