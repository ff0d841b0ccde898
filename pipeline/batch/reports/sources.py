"""The sources of many answers, each once."""

import re
from collections.abc import Iterable

import attrs

from ssepipe.operators.answer.result import Result
from ssepipe.operators.values.status import Status
from ssepipe.sinks.render.references import Reference, references

_FILLED = ("author", "journal", "year", "doi", "url", "strength", "is_guideline", "used")


@attrs.define
class Listed:
    reference: Reference
    status: Status  # completed, if any answer that it stands for is
    cited_by: int = 0  # answers


class Bibliography:
    """Services number sources for each thread, so a paper is known by its DOI or link, or else by its description."""

    def __init__(self, results: Iterable[Result] = ()) -> None:
        self.entries: list[Listed] = []
        self._by_address: dict[str, Listed] = {}
        self._by_description: dict[tuple[str, ...], Listed] = {}
        for result in results:
            self.add(result)

    def add(self, result: Result) -> dict[object, Listed]:
        """Returns the entry for each of the answer's source ids."""
        own: dict[object, Listed] = {}
        cited: dict[int, Listed] = {}
        for reference in references(result):
            own[reference.source_id] = entry = self._entry(reference, result.status)
            if reference.used:
                cited[entry.reference.number] = entry
        for entry in cited.values():
            entry.cited_by += 1
        return own

    def _entry(self, reference: Reference, status: Status) -> Listed:
        address = reference.doi.lower() or reference.url
        described = (reference.kind, reference.title, reference.author, reference.year)
        description = tuple(" ".join(re.findall(r"\w+", text.casefold())) for text in described)
        entry = self._by_address.get(address)
        if entry is None and (alike := self._by_description.get(description)) and not (address and alike.reference.url):
            entry = alike
        if entry is None:
            self.entries.append(entry := Listed(attrs.evolve(reference, number=len(self.entries) + 1), status))
        else:
            known = entry.reference
            if reference.used > known.used or (status is Status.COMPLETED and reference.used == known.used):
                entry.status = status
            if new := {
                name: value for name in _FILLED if (value := getattr(reference, name)) and not getattr(known, name)
            }:
                entry.reference = attrs.evolve(known, **new)
        if address:
            self._by_address[address] = entry
        self._by_description.setdefault(description, entry)
        return entry

    def listed(self, *, cited_only: bool) -> list[tuple[Reference, Status]]:
        return [(entry.reference, entry.status) for entry in self.entries if entry.cited_by or not cited_only]

    def most_cited_first(self) -> list[Listed]:
        return sorted(self.entries, key=lambda entry: -entry.cited_by)
