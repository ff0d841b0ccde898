"""Marks in the text. A live mark is a chunk with offsets into its part; in a `Result` they index `.text`."""

from typing import Any

import attrs

from ssepipe.operators.answer.citations.sources import Source
from ssepipe.operators.chunks import Chunk


@attrs.frozen
class Citation:
    """A claim and the sources behind it."""

    start: int
    """Where the claim begins in the text."""
    end: int
    """Where it ends: `text[start:end]` is the claim."""
    claim: str
    """The cited words."""
    sources: list[Source]
    """The sources that it cites, each once."""


@attrs.frozen
class Miss:
    """A claim that cites a source which is not there. A claim has one for each such source."""

    start: int
    """Where the claim begins in the text."""
    end: int
    """Where it ends: `text[start:end]` is the claim."""
    claim: str
    """The words that had the citation. Empty for a calculator tag, or if an operator changed them."""
    source_id: int | None
    """The id that was cited, or None if the index was not even a number."""
    invented: bool
    """True if no such source exists. False if it may exist, but never reached this client."""


@attrs.frozen
class TextSpan:
    """A stretch of the text."""

    start: int
    """Where it begins."""
    end: int
    """Where it ends."""
    text: str
    """Its words."""


@attrs.frozen
class Passage(TextSpan):
    """A span that is marked as taken from a guideline or a drug monograph."""

    kind: str
    """Either "guideline" or "drug"."""
    authority: str | None = None
    """Who issued the guideline, if the tag says."""


@attrs.frozen
class Card:
    """A calculator card. A card may lack its output, and an output may lack a place in the text."""

    offset: int | None
    """Where its tag stood in the text, or None if it had no tag."""
    source: Source | None
    """The calculator, if it is known."""
    output: Any = None
    """What the calculator returned, or None."""

    @property
    def title(self) -> str:
        """The output's title, or else the calculator's."""
        given = self.output.get("title") if isinstance(self.output, dict) else None
        return str(given or (self.source and self.source.title) or "Calculator")


@attrs.define
class Mark(Chunk):
    """A chunk that says something about a text part. Its offsets count from the start of that part."""

    part_id: str
    """The part's id."""
    part: int
    """How many text parts were opened before this one, since ids are used again."""


@attrs.define
class Cited(Mark):
    """A claim whose sources have arrived. It becomes a `Citation`."""

    type = "citation"
    start: int
    """Where the claim begins in its part."""
    end: int
    """Where it ends."""
    claim: str
    """The cited words."""
    sources: list[Source]
    """The sources that it cites."""


@attrs.define
class PassageMarked(Mark):
    """A guideline or drug passage has ended. It becomes a `Passage`."""

    type = "passage"
    start: int
    """Where the passage begins in its part."""
    end: int
    """Where it ends."""
    kind: str
    """Either "guideline" or "drug"."""
    authority: str | None
    """Who issued the guideline, if the tag says."""
    text: str
    """The passage's words."""


@attrs.define
class CardPlaced(Mark):
    """The place of a calculator card. It becomes a `Card`."""

    type = "card"
    offset: int
    """Where the tag stood in its part."""
    source: Source
    """The calculator."""


@attrs.define
class CitationMissed(Mark):
    """An index that no source matched. It becomes a `Miss`."""

    type = "citation-missed"
    source_id: int | None
    """The id that was cited, or None if the index was not even a number."""
    invented: bool
    """Whether every source is known to have arrived."""
    start: int = 0
    """Where the claim begins in its part."""
    end: int = 0
    """Where it ends."""
    claim: str = ""
    """The words that had the citation."""


@attrs.define
class TagDropped(Mark):
    """An unknown tag was taken out of the text. It comes once for each name in a part."""

    type = "tag-dropped"
    name: str
    """The tag's name, as it was spelled."""


MARKS: tuple[type[Mark], ...] = (Cited, PassageMarked, CardPlaced, CitationMissed, TagDropped)
"""Every class of mark, for reading them back from JSON."""
