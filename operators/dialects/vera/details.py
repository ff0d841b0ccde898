"""Vera's additions to a `Result`."""

from collections.abc import Mapping
from typing import Any

import attrs

from ssepipe.operators.answer.citations.placing import miss_counts
from ssepipe.operators.answer.details import Details
from ssepipe.operators.answer.result import Result
from ssepipe.operators.answer.timeline import Timeline
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.dialects.vera.cards import join_cards
from ssepipe.operators.dialects.vera.chunks import DOCUMENT_TOOLS, Suggestions, Tool, Withheld, tool_named_by
from ssepipe.operators.dialects.vera.documents import read_document, without_markup
from ssepipe.operators.values.status import Status

_DOCUMENT_PARTS = [f"tool-{name}" for name in DOCUMENT_TOOLS]


class VeraDetails(Details):
    def __init__(self, timeline: Timeline) -> None:
        super().__init__(timeline)
        self._suggestions: list[str] = []
        self._withheld: list[str] = []

    def see(self, chunk: Chunk) -> None:
        if type(chunk) is Suggestions:
            self._suggestions = chunk.questions
        elif type(chunk) is Withheld:
            self._withheld.append(chunk.kind)

    def fields(self, result: Result) -> Mapping[str, Any]:
        outputs = [call.output for call in result.tool_calls if (call.name or tool_named_by(call.id)) == Tool.MEDCALC]
        earlier = {source["sourceId"] for source in result.info.sources}
        cards = join_cards(result.cards, outputs, result.sources, earlier)
        written = _documents(result)
        request = f"request {result.request_id or 'id unknown'}"
        problems = [f"Vera sent {kind}, which it should withhold ({request})" for kind in self._withheld]
        if result.status is Status.COMPLETED and not (result.text or cards or written["documents"]):
            problems.append(f"Vera finished with no text, document or card ({request})")
        return {
            **written,
            **(_plain_inputs(result) if written["documents"] else {}),
            "cards": cards,
            "suggestions": self._suggestions,
            "problems": result.problems + written["problems"] + problems,
        }


def _plain_inputs(result: Result) -> dict[str, Any]:
    """A document's tool call loses its markup as the text does, or whatever shows the call would show tags."""
    calls = [
        attrs.evolve(call, input=without_markup(call.input)) if call.name in DOCUMENT_TOOLS else call
        for call in result.tool_calls
    ]
    parts = [
        part | {"input": without_markup(part["input"])} if part["type"] in _DOCUMENT_PARTS else part
        for part in result.message.parts
    ]
    return {"tool_calls": calls, "message": attrs.evolve(result.message, parts=parts)}


def _documents(result: Result) -> dict[str, Any]:
    """The documents, their problems, and the counts of misses with theirs added."""
    all_arrived = result.status.whole and result.info.knows_all_sources
    read = [
        read_document(call.name, call.input, result.sources, all_arrived=all_arrived)
        for call in result.tool_calls
        if call.name in DOCUMENT_TOOLS and call.input
    ]
    return {
        "documents": [document for document, _ in read],
        "problems": list(dict.fromkeys(problem for _, problems in read for problem in problems)),
        **miss_counts([*result.misses, *(miss for document, _ in read for miss in document.misses)]),
    }
