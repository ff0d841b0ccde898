"""Handouts and prior authorisation letters, which Vera writes as a tool's input."""

import re
from typing import Any

from ssepipe.operators.answer.citations.linker import Linker
from ssepipe.operators.answer.citations.part import strip_tags
from ssepipe.operators.answer.citations.placing import PlacedMarks
from ssepipe.operators.answer.citations.sources import Source
from ssepipe.operators.answer.citations.values import TagDropped
from ssepipe.operators.answer.result import Document
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.chunks.base import typed
from ssepipe.operators.values.json_text import whole_characters

_WORD_BREAK = re.compile(r"_|(?<=[a-z])(?=[A-Z])")


def read_document(kind: str, given: Any, sources: list[Source], *, all_arrived: bool) -> tuple[Document, list[str]]:
    """The document without its markup, and its problems. If `all_arrived`, an id not in `sources` is invented."""
    fields = given if isinstance(given, dict) else {"content": given}
    title = typed(fields.get("title"), str)
    # Only the handout's fields are specified. Whatever shape another has, its words must be shown.
    rest = {name: value for name, value in fields.items() if name != "title" or title is None}
    linker = Linker(sources)
    marks: list[Chunk] = []
    content = strip_tags(whole_characters(typed(fields.get("content"), str) or _as_markdown(rest)), linker, marks)
    linker.close(marks, all_arrived=all_arrived)
    in_fields: list[Chunk] = []
    plain_fields = without_markup(fields, in_fields)
    marks += [mark for mark in in_fields if isinstance(mark, TagDropped)]
    placed = PlacedMarks()
    placed.add(content, marks)
    document = Document(kind, without_markup(title), content, plain_fields, placed.citations, placed.misses)
    return document, placed.problems("a document")


def without_markup(value: Any, marks: list[Chunk] | None = None) -> Any:
    """A JSON value with the tags taken out of its strings. Their marks are appended to `marks`."""
    if isinstance(value, dict):
        return {name: without_markup(inner, marks) for name, inner in value.items()}
    if isinstance(value, list):
        return [without_markup(inner, marks) for inner in value]
    return strip_tags(whole_characters(value), marks=marks) if isinstance(value, str) else value


def _as_markdown(value: Any) -> str:
    if isinstance(value, dict):
        shown = ((_WORD_BREAK.sub(" ", name), _as_markdown(inner)) for name, inner in value.items())
        return "\n\n".join(f"**{name.capitalize()}**\n\n{text}" for name, text in shown if text)
    if isinstance(value, list):
        return "\n".join("- " + _as_markdown(inner).replace("\n", "\n  ") for inner in value)
    return "" if value is None else str(value)
