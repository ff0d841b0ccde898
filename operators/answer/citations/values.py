"""Marks in the text. A live mark is a chunk with offsets into its part; in a `Result` they index `.text`."""

from typing import Any

import attrs

from ssepipe.operators.answer.citations.sources import Source
from ssepipe.operators.chunks import Chunk


@attrs.frozen
class Citation:
    """A claim and the sources behind it.

    Attributes:
        start: Where the claim begins in the text.
        end: Where it ends: `text[start:end]` is the claim.
        claim: The cited words.
        sources: The sources that it cites, each once.
    """

    start: int
    end: int
    claim: str
    sources: list[Source]


@attrs.frozen
class Miss:
    """A claim that cites a source which is not there. A claim has one for each such source.

    Attributes:
        start: Where the claim begins in the text.
        end: Where it ends: `text[start:end]` is the claim.
        claim: The words that had the citation. Empty for a calculator tag, or if an operator changed them.
        source_id: The id that was cited, or None if the index was not even a number.
        invented: True if no such source exists. False if it may exist, but never reached this client.
    """

    start: int
    end: int
    claim: str
    source_id: int | None
    invented: bool


@attrs.frozen
class TextSpan:
    """A stretch of the text.

    Attributes:
        start: Where it begins.
        end: Where it ends.
        text: Its words.
    """

    start: int
    end: int
    text: str


@attrs.frozen
class Passage(TextSpan):
    """A span that is marked as taken from a guideline or a drug monograph.

    Attributes:
        kind: Either "guideline" or "drug".
        authority: Who issued the guideline, if the tag says.
    """

    kind: str
    authority: str | None = None


@attrs.frozen
class Card:
    """A calculator card. A card may lack its output, and an output may lack a place in the text.

    Attributes:
        offset: Where its tag stood in the text, or None if it had no tag.
        source: The calculator, if it is known.
        output: What the calculator returned, or None.
    """

    offset: int | None
    source: Source | None
    output: Any = None

    @property
    def title(self) -> str:
        """The output's title, or else the calculator's."""
        given = self.output.get("title") if isinstance(self.output, dict) else None
        return str(given or (self.source and self.source.title) or "Calculator")


@attrs.define
class Mark(Chunk):
    """A chunk that says something about a text part. Its offsets count from the start of that part.

    Attributes:
        part_id: The part's id.
        part: How many text parts were opened before this one, since ids are used again.
    """

    part_id: str
    part: int


@attrs.define
class Cited(Mark):
    """A claim whose sources have arrived. It becomes a `Citation`.

    Attributes:
        start: Where the claim begins in its part.
        end: Where it ends.
        claim: The cited words.
        sources: The sources that it cites.
        part_id: The id of the text part. Offsets count from that part's start.
        part: How many text parts were opened before it, since ids are used again.
    """

    type = "citation"
    start: int
    end: int
    claim: str
    sources: list[Source]


@attrs.define
class PassageMarked(Mark):
    """A guideline or drug passage has ended. It becomes a `Passage`.

    Attributes:
        start: Where the passage begins in its part.
        end: Where it ends.
        kind: Either "guideline" or "drug".
        authority: Who issued the guideline, if the tag says.
        text: The passage's words. None in a log of format 1.
        part_id: The id of the text part. Offsets count from that part's start.
        part: How many text parts were opened before it, since ids are used again.
    """

    type = "passage"
    start: int
    end: int
    kind: str
    authority: str | None
    text: str | None


@attrs.define
class CardPlaced(Mark):
    """The place of a calculator card. It becomes a `Card`.

    Attributes:
        offset: Where the tag stood in its part.
        source: The calculator.
        part_id: The id of the text part. Offsets count from that part's start.
        part: How many text parts were opened before it, since ids are used again.
    """

    type = "card"
    offset: int
    source: Source


@attrs.define
class CitationMissed(Mark):
    """An index that no source matched. It becomes a `Miss`.

    Attributes:
        source_id: The id that was cited, or None if the index was not even a number.
        invented: Whether every source is known to have arrived.
        start: Where the claim begins in its part.
        end: Where it ends.
        claim: The words that had the citation.
        part_id: The id of the text part. Offsets count from that part's start.
        part: How many text parts were opened before it, since ids are used again.
    """

    type = "citation-missed"
    source_id: int | None
    invented: bool
    start: int = 0
    end: int = 0
    claim: str = ""


@attrs.define
class TagDropped(Mark):
    """An unknown tag was taken out of the text. It comes once for each name in a part.

    Attributes:
        name: The tag's name, as it was spelled.
        part_id: The id of the text part. Offsets count from that part's start.
        part: How many text parts were opened before it, since ids are used again.
    """

    type = "tag-dropped"
    name: str


MARKS: tuple[type[Mark], ...] = (Cited, PassageMarked, CardPlaced, CitationMissed, TagDropped)
"""Every class of mark, for reading them back from JSON."""
