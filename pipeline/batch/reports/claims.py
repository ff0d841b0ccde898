"""What a reviewer checks in an answer: its cited claims, its missed citations and its sentences without any."""

from collections.abc import Iterator
from typing import NamedTuple

from ssepipe.operators.answer.citations.sources import Source
from ssepipe.operators.answer.result import Document, Result

CITED, INVENTED, UNRESOLVED, UNCITED = "cited", "invented", "unresolved", "none"
_CONTEXT = 200  # characters on each side


class Claim(NamedTuple):
    start: int
    end: int
    citation: str  # one of the four words above
    sources: list[Source]
    whole: str  # the text or document that it is in

    @property
    def text(self) -> str:
        return self.whole[self.start : self.end]

    @property
    def context(self) -> str:
        """Its line, since a cited claim may be a few words that mean little alone."""
        before = self.whole[max(self.start - _CONTEXT, 0) : self.start].rpartition("\n")[2]
        after = self.whole[self.end : self.end + _CONTEXT].partition("\n")[0]
        return f"{'…' * (len(before) == _CONTEXT)}{before}{self.text}{after}{'…' * (len(after) == _CONTEXT)}".strip()


def claims(result: Result) -> Iterator[Claim]:
    """In the order of the text, and then of each document."""
    yield from _of(result.text, result)
    for document in result.documents:
        yield from _of(document.content, document)


def _of(text: str, holder: Result | Document) -> list[Claim]:
    missed = dict.fromkeys((miss.start, miss.end, INVENTED if miss.invented else UNRESOLVED) for miss in holder.misses)
    found = [
        *(Claim(citation.start, citation.end, CITED, citation.sources, text) for citation in holder.citations),
        *(Claim(*miss, [], text) for miss in missed),
        *(Claim(span.start, span.end, UNCITED, [], text) for span in holder.uncited),
    ]
    # A sentence whose only citation was missed is listed once, for that reason.
    stated = {(start, end) for start, end, _ in missed}
    found = [claim for claim in found if claim.citation != UNCITED or claim[:2] not in stated]
    return sorted(found, key=lambda claim: claim[:2])
