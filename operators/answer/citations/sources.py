"""What a citation points to."""

from typing import Any
from urllib.parse import quote

import attrs

from ssepipe.operators.chunks import DataChunk, Payload, Vocabulary
from ssepipe.operators.chunks.base import typed
from ssepipe.operators.chunks.structuring import salvage


class EvidenceStrength(Vocabulary):
    VERY_HIGH = "Very High"
    HIGH = "High"
    MODERATE = "Moderate"
    LOW = "Low"


@attrs.define
class Source(Payload):
    """A source of any kind. One of a kind added after this release has its own fields in `extra`."""

    decisive = ("source_id",)
    source_id: int
    kind: str | None = None
    title: str | None = None
    # Only papers have the rest.
    first_author: str | None = None
    journal: str | None = None
    year: str | int | None = None
    doi: str | None = None
    is_guideline: bool | None = None
    evidence_strength: EvidenceStrength | None = None

    @property
    def url(self) -> str | None:
        """The DOI as a link."""
        doi = (typed(self.doi, str) or "").strip()
        if (start := doi.find("10.")) < 0:  # it may come after "doi:" or a resolver's address
            return None
        return "https://doi.org/" + quote(doi[start:], safe="/:;", errors="replace")

    @staticmethod
    def from_wire(fields: dict[str, Any]) -> "Source":
        """The source, in the class of its kind."""
        return salvage(_KINDS.get(str(fields.get("kind")), Source), fields, [])


@attrs.define
class Paper(Source):
    """A journal article or guideline."""


@attrs.define
class Drug(Source):
    """A drug monograph. `title` is the drug's name."""


@attrs.define
class Calculator(Source):
    """A clinical calculator. `title` is its name."""


_KINDS: dict[str, type[Source]] = {"paper": Paper, "drug": Drug, "calculator": Calculator}


@attrs.define
class SourceList(Payload):
    decisive = ("sources",)
    sources: list[Source] = attrs.Factory(list)

    def __attrs_post_init__(self) -> None:
        self.sources = [Source.from_wire(source.raw) for source in self.sources]


@attrs.define
class Sources(DataChunk):
    """Sources that the answer may cite. One may be announced more than once."""

    type = "data-sources"
    decisive = ("data",)
    data: SourceList
