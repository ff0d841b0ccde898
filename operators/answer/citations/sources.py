"""What a citation points to."""

from typing import Any, ClassVar
from urllib.parse import quote

import attrs

from ssepipe.operators.chunks import DataChunk, Payload, Vocabulary
from ssepipe.operators.chunks.base import typed
from ssepipe.operators.chunks.structuring import DecisiveMisfit, salvage


class EvidenceStrength(Vocabulary):
    """The service's grade for the evidence in a paper. Grades that it adds later are accepted too.

    Attributes:
        VERY_HIGH: The strongest grade.
        HIGH: The second grade.
        MODERATE: The third grade.
        LOW: The weakest grade.
    """

    VERY_HIGH = "Very High"
    HIGH = "High"
    MODERATE = "Moderate"
    LOW = "Low"


@attrs.define
class Source(Payload):
    """A source of any kind. One of a kind added after this release has its own fields in `extra`.

    Attributes:
        source_id: The service's id: a number for a source that tags cite, or a string for a source part.
        kind: Such as "paper", "drug", "calculator", "url" or "document".
        title: Its title as sent, which may hold tags such as `<i>`.
        first_author: A paper's first author.
        journal: A paper's journal.
        year: A paper's year, as sent.
        doi: A paper's DOI, as sent. `url` makes a link of it.
        is_guideline: Whether a paper is a guideline.
        evidence_strength: The service's grade for a paper.
    """

    decisive = ("source_id",)
    default_kind: ClassVar[str | None] = None
    source_id: int | str
    kind: str | None = None
    title: str | None = None
    first_author: str | None = None
    journal: str | None = None
    year: str | int | None = None
    doi: str | None = None
    is_guideline: bool | None = None
    evidence_strength: EvidenceStrength | None = None

    def __attrs_post_init__(self) -> None:
        self.kind = self.kind or self.default_kind

    @property
    def url(self) -> str | None:
        """A link to the source: its DOI as a link, or else its web address."""
        doi = (typed(self.doi, str) or "").strip()
        if (start := doi.find("10.")) >= 0:  # it may come after "doi:" or a resolver's address
            return "https://doi.org/" + quote(doi[start:], safe="/:;", errors="replace")
        return typed(self.raw.get("url"), str)

    @classmethod
    def class_for(cls, fields: dict[str, Any]) -> Any:
        return _KINDS.get(str(fields.get("kind") or fields.get("type")), Source)

    @staticmethod
    def from_wire(fields: dict[str, Any]) -> "Source":
        """The source for a JSON object, in the class of its kind. A `source-url` or `source-document` part is one."""
        source: Source = salvage(Source.class_for(fields), fields, [])
        return source


@attrs.define
class Paper(Source):
    """A journal article or guideline."""


@attrs.define
class Drug(Source):
    """A drug monograph. `title` is the drug's name."""


@attrs.define
class Calculator(Source):
    """A clinical calculator. `title` is its name."""


@attrs.define
class WebPage(Source):
    """A `source-url` part."""

    default_kind = "url"


@attrs.define
class SourceFile(Source):
    """A `source-document` part."""

    default_kind = "document"


_KINDS: dict[str, type[Source]] = {
    "paper": Paper,
    "drug": Drug,
    "calculator": Calculator,
    "source-url": WebPage,
    "source-document": SourceFile,
}


@attrs.define
class SourceList(Payload):
    decisive = ("sources",)
    sources: list[Source] = attrs.Factory(list)

    def __attrs_post_init__(self) -> None:
        if any(type(source.source_id) is not int for source in self.sources):  # tags cite them by number
            raise DecisiveMisfit("data.sources[].sourceId")


@attrs.define
class Sources(DataChunk):
    """Sources that the answer may cite. One may be announced more than once."""

    type = "data-sources"
    decisive = ("data",)
    data: SourceList
