"""The one numbering of an answer's sources, which every export and view shares."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import attrs

from ssepipe.operators.answer.citations.sources import Source
from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks.base import typed
from ssepipe.sinks.render.plain import is_web_address, one_line

_KIND_NAMES = {"drug": "Drug monograph", "calculator": "Calculator", "webpage": "Web page", "document": "Document"}


@attrs.frozen(kw_only=True)
class Reference:
    """A source whose fields are each one line of plain text, empty where unknown."""

    number: int
    kind: str
    title: str
    source_id: int | None = None  # None for a source part of the message
    used: bool = True  # False if it was found, but not cited
    author: str = ""
    journal: str = ""
    year: str = ""
    doi: str = ""
    url: str = ""
    is_guideline: bool = False
    strength: str = ""

    @property
    def details(self) -> list[str]:
        """What follows the title in a list of references."""
        return [detail for detail in (self.author, self.journal, self.year) if detail]

    @property
    def category(self) -> str:
        """Empty for an ordinary paper."""
        if self.is_guideline:
            return "Guideline"
        return "" if self.kind == "paper" else _KIND_NAMES.get(self.kind, self.kind)

    @property
    def evidence(self) -> str:
        return self.strength and f"Evidence: {self.strength}"


def references(result: Result) -> list[Reference]:
    """Cited sources in the order of their marks, then the message's source parts, then the sources never cited."""
    texts = [result.citations, *(document.citations for document in result.documents)]
    in_order = [citation for citations in texts for citation in sorted(citations, key=lambda c: c.end)]
    cited = {source.source_id: source for citation in in_order for source in citation.sources}
    found = [
        *map(_of_source, cited.values()),
        *_of_parts(result.message.parts),
        *(_of_source(source) | {"used": False} for source in result.sources if source.source_id not in cited),
    ]
    return [Reference(number=number, **fields) for number, fields in enumerate(found, 1)]


def _of_source(source: Source) -> dict[str, Any]:
    url = source.url or ""
    return {
        "source_id": source.source_id,
        "kind": one_line(source.kind),
        "title": one_line(source.title) or f"Source {source.source_id}",
        "author": one_line(source.first_author),
        "journal": one_line(source.journal),
        "year": one_line(source.year),
        "doi": one_line(unquote(urlsplit(url).path[1:])),
        "url": url,
        "is_guideline": source.is_guideline is True,
        "strength": one_line(typed(source.evidence_strength, str)),
    }


def _of_parts(parts: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    pages: dict[str, str] = {}
    documents: dict[str, str] = {}
    for part in parts:
        if part["type"] == "source-url":
            address = one_line(part.get("url"))
            pages[address] = pages.get(address) or one_line(part.get("title"))
        elif part["type"] == "source-document":
            documents[one_line(part.get("sourceId"))] = one_line(part.get("title") or part.get("filename"))
    for address, title in pages.items():
        url = quote(address, safe="%/:?#@!$&'()*+,;=") if is_web_address(address) else ""
        yield {"kind": "webpage", "title": title or address or "Untitled", "url": url}
    for title in documents.values():
        yield {"kind": "document", "title": title or "Untitled"}
