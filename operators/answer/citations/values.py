"""Marks in the text. A live mark is a chunk with offsets into its part; in a `Result` they index `.text`."""

from typing import Any

import attrs

from ssepipe.operators.answer.citations.sources import Source
from ssepipe.operators.chunks import Chunk


@attrs.frozen
class Citation:
    start: int
    end: int
    claim: str
    sources: list[Source]


@attrs.frozen
class Passage:
    """A span that is marked as taken from a guideline or a drug monograph."""

    start: int
    end: int
    text: str
    kind: str  # "guideline" or "drug"
    authority: str | None = None


@attrs.frozen
class Card:
    """A calculator card. A card may lack its output, and an output may lack a place in the text."""

    offset: int | None
    source: Source | None
    output: Any = None

    @property
    def title(self) -> str:
        given = self.output.get("title") if isinstance(self.output, dict) else None
        return str(given or (self.source and self.source.title) or "Calculator")


@attrs.define
class Mark(Chunk):
    part_id: str
    part: int  # counts the text parts opened before this one, since ids are used again


@attrs.define
class Cited(Mark):
    type = "citation"
    start: int
    end: int
    claim: str
    sources: list[Source]


@attrs.define
class PassageMarked(Mark):
    type = "passage"
    start: int
    end: int
    kind: str
    authority: str | None


@attrs.define
class CardPlaced(Mark):
    type = "card"
    offset: int
    source: Source


@attrs.define
class CitationMissed(Mark):
    """An index that no source matched. It is `invented` if every source is known to have arrived."""

    type = "citation-missed"
    source_id: int | None  # None if the index is not even a number
    invented: bool
