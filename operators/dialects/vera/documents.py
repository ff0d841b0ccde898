"""Handouts and prior authorisation letters, which Vera writes as a tool's input."""

import re
from collections.abc import Mapping
from typing import Any

from ssepipe.operators.answer.citations.part import MarkedPart, Reference
from ssepipe.operators.answer.citations.sources import Source
from ssepipe.operators.answer.citations.values import Citation
from ssepipe.operators.answer.result import Document
from ssepipe.operators.chunks import TextDelta
from ssepipe.operators.chunks.base import typed
from ssepipe.operators.values.json_text import whole_characters

_WORD_BREAK = re.compile(r"_|(?<=[a-z])(?=[A-Z])")


def read_document(kind: str, given: Any, sources: Mapping[int | str, Source]) -> tuple[Document, list[int | None]]:
    """The document without its markup, and the cited ids that match none of `sources`."""
    fields = given if isinstance(given, dict) else {"content": given}
    title = typed(fields.get("title"), str)
    # Only the handout's fields are specified. Whatever shape another has, its words must be shown.
    rest = {name: value for name, value in fields.items() if name != "title" or title is None}
    content, references = _unmarked(typed(fields.get("content"), str) or _as_markdown(rest))
    citations: list[Citation] = []
    missed: list[int | None] = []
    for reference in sorted(references, key=lambda reference: (reference.start, reference.end)):
        known = [sources[id] for id in reference.source_ids if id is not None and id in sources]
        missed += [id for id in reference.source_ids if id not in sources]
        if known and reference.claim is not None:
            citations.append(Citation(reference.start, reference.end, reference.claim, known))
    return Document(kind, without_markup(title), content, without_markup(fields), citations), missed


def _unmarked(markup: str) -> tuple[str, list[Reference]]:
    references: list[Reference] = []
    part = MarkedPart("", 0, len(markup), lambda reference, _: references.append(reference))
    part.feed(TextDelta("", whole_characters(markup)), [])
    part.close([])
    return "".join(part.pieces), references


def without_markup(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: without_markup(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [without_markup(inner) for inner in value]
    return _unmarked(value)[0] if isinstance(value, str) else value


def _as_markdown(value: Any) -> str:
    if isinstance(value, dict):
        shown = ((_WORD_BREAK.sub(" ", name), _as_markdown(inner)) for name, inner in value.items())
        return "\n\n".join(f"**{name.capitalize()}**\n\n{text}" for name, text in shown if text)
    if isinstance(value, list):
        return "\n".join("- " + _as_markdown(inner).replace("\n", "\n  ") for inner in value)
    return "" if value is None else str(value)
