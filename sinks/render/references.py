"""The one numbering of an answer's sources, which every export and view shares."""

from typing import Any
from urllib.parse import quote, unquote, urlsplit

import attrs

from ssepipe.operators.answer.citations.sources import Source
from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks.base import typed
from ssepipe.sinks.render.plain import is_web_address, one_line
from ssepipe.sinks.render.titles import Run, runs

_DOI_LINK = "https://doi.org/"
_KIND_NAMES = {"drug": "Drug monograph", "calculator": "Calculator", "url": "Web page", "document": "Document"}


@attrs.frozen(kw_only=True)
class Reference:
    """A source whose fields are each one line of plain text, empty where unknown."""

    number: int
    kind: str
    title: str
    title_runs: tuple[Run, ...]  # the same, with its italics, indexes and powers
    source_id: int | str | None = None  # None if it backs the answer as a whole, with no place in the text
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
    found = list(map(_of_source, cited.values()))
    uncited = [source for source in result.sources if source.source_id not in cited]
    listed = {source.url for source in cited.values()}
    # A service numbers all that it found, but names in a source part only what it used. Each page is listed once.
    general: dict[object, Source] = {}
    for source in uncited:
        key = source.url or (source.source_id,)
        if isinstance(source.source_id, str) and key not in listed and not (key in general and general[key].title):
            general[key] = source
    # Unless it also cites source parts by claim: then the others are only what its search found.
    used = not any(isinstance(source_id, str) for source_id in cited)
    found += [_of_source(source) | {"source_id": None, "used": used} for source in general.values()]
    found += [_of_source(source) | {"used": False} for source in uncited if isinstance(source.source_id, int)]
    return [Reference(number=number, **fields) for number, fields in enumerate(found, 1)]


def _of_source(source: Source) -> dict[str, Any]:
    address = one_line(source.url)
    url = quote(address, safe="%/:?#@!$&'()*+,;=") if is_web_address(address) else ""
    untitled = (
        f"Source {source.source_id}"
        if isinstance(source.source_id, int)
        else urlsplit(url).hostname or address or "Untitled"
    )
    title = runs(one_line(source.title or source.raw.get("filename"))) or (Run(untitled),)
    return {
        "source_id": source.source_id,
        "kind": one_line(source.kind),
        "title": "".join(run.plain for run in title),
        "title_runs": title,
        "author": one_line(source.first_author),
        "journal": one_line(source.journal),
        "year": one_line(source.year),
        "doi": one_line(unquote(url.removeprefix(_DOI_LINK))) if source.doi and url.startswith(_DOI_LINK) else "",
        "url": url,
        "is_guideline": source.is_guideline is True,
        "strength": one_line(typed(source.evidence_strength, str)),
    }
