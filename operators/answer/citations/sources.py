"""What a citation points to."""

from typing import Any, ClassVar
from urllib.parse import quote

import attrs

from ssepipe.operators.chunks import DataChunk, Payload, Vocabulary
from ssepipe.operators.chunks.base import typed
from ssepipe.operators.chunks.structuring import DecisiveMisfit, salvage


class EvidenceStrength(Vocabulary):
    VERY_HIGH = "Very High"
    HIGH = "High"
    MODERATE = "Moderate"
    LOW = "Low"


@attrs.define
class Source(Payload):
    """A source of any kind. One of a kind added after this release has its own fields in `extra`."""

    decisive = ("source_id",)
    default_kind: ClassVar[str | None] = None
    source_id: int | str
    kind: str | None = None
    title: str | None = None
    # Only papers have the rest.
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
