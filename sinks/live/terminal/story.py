"""An answer in the order it was told: text, tool calls and the user's interjections."""

import re
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from operator import attrgetter
from typing import Any, NamedTuple

import attrs
from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.text import Text

from ssepipe.operators.answer.message.values import Message, ToolCall
from ssepipe.operators.answer.result import Document, Result
from ssepipe.sinks.live.terminal.prose import Prose
from ssepipe.sinks.render.body import (
    answer_tokens,
    card_facts,
    document_facts,
    document_title,
    document_tokens,
    source_numbers,
)
from ssepipe.sinks.render.plain import clipped, one_line
from ssepipe.sinks.render.references import Reference

_FENCE = re.compile(r"^ {0,3}```", re.MULTILINE)
_LONGEST_NOTE = 200
_END = attrgetter("end")
_TOOL_STATES = {
    "output-available": ("✓", "green", ""),
    "output-error": ("✗", "red", "failed"),
    "output-denied": ("✗", "yellow", "denied"),
    "approval-requested": ("?", "yellow", "waits for approval"),
}


class Stretch(NamedTuple):
    """A stretch of `Result.text` that nothing interrupts."""

    start: int
    end: int


class Interjection(NamedTuple):
    text: str


class Reasoning(NamedTuple):
    text: str


Beat = Stretch | Interjection | Reasoning | ToolCall


def beats(result: Result) -> list[Beat]:
    """Cheap to list, so that a view can draw only those that it has room for."""
    told: list[Beat] = []
    user_turns = deque(result.run.user_turns if result.run else ())
    documents = {document.kind for document in result.documents}
    at, steps, interrupted = 0, 0, True
    for part in result.message.parts:
        kind = part["type"]
        if kind == "text" and part["text"]:
            last = told[-1] if told and not interrupted else None
            start = last.start if isinstance(last, Stretch) and told.pop() else at
            at += len(part["text"])
            told.append(Stretch(start, at))
            interrupted = False
        elif kind == "step-start":
            while user_turns and user_turns[0].after_steps <= steps:
                told.append(Interjection(user_turns.popleft().text))
            steps, interrupted = steps + 1, True
        elif kind == "reasoning" and part.get("text"):
            told.append(Reasoning(part["text"]))
        elif ToolCall.is_in(part) and (call := ToolCall.of(part)).name not in documents:
            told.append(call)
    return told + [Interjection(turn.text) for turn in user_turns]


class Story:
    """Draws beats. With `longest`, only about so many characters from the end of each stretch."""

    def __init__(self, result: Result, numbered: list[Reference], longest: int | None = None) -> None:
        self._result, self._numbers, self._longest = result, source_numbers(numbered), longest
        self._marks = {name: sorted(getattr(result, name), key=_END) for name in ("citations", "passages")}

    def draw(self, beat: Beat) -> RenderableType:
        match beat:
            case Stretch():
                return Prose(answer_tokens(self._excerpt(beat), self._numbers))
            case Interjection():
                return Text.assemble(("You › ", "bold blue"), (one_line(beat.text), "blue"))
            case Reasoning():
                return _note(("· thinking ", "dim"), (one_line(beat.text[:_LONGEST_NOTE]), "dim italic"))
            case ToolCall():
                return _tool_line(beat)

    def attachments(self) -> Iterator[RenderableType]:
        """The cards and documents."""
        for card in self._result.cards:
            facts = [Text(fact) for fact in card_facts(card)]
            yield _panel("Calculator", Text("\n").join([Text(one_line(card.title), "bold"), *facts]), "magenta")
        for document in self._result.documents:
            yield _panel("Document", self._document(document), "blue")

    def _document(self, document: Document) -> RenderableType:
        facts = map(Text, document_facts(document))
        body = Prose(document_tokens(document, self._numbers))
        return Group(Text(document_title(document), "bold"), Text(), body, *facts)

    def _excerpt(self, stretch: Stretch) -> Result:
        """The result with only this stretch of text, and the marks in it."""
        result, (start, end) = self._result, stretch
        opening = ""
        if self._longest and end - start > self._longest:
            cut = end - self._longest
            cut = result.text.rfind("\n", max(start, cut - self._longest), cut) + 1 or cut
            opening = "```\n" * (len(_FENCE.findall(result.text, start, cut)) % 2)
            start = cut
        shift = len(opening) - start
        moved: dict[str, Any] = {
            name: [
                attrs.evolve(mark, start=mark.start + shift, end=mark.end + shift)
                for mark in marks[bisect_right(marks, start or -1, key=_END) : bisect_right(marks, end, key=_END)]
            ]
            for name, marks in self._marks.items()
        }
        placed = (card for card in result.cards if card.offset is not None and start < card.offset <= end)
        cards = [attrs.evolve(card, offset=(card.offset or 0) + shift) for card in placed]
        text = opening + result.text[start:end]
        return attrs.evolve(result, text=text, message=Message("", []), cards=cards, **moved)


def _tool_line(call: ToolCall) -> Text:
    icon, colour, remark = _TOOL_STATES.get("output-error" if call.error else call.state, ("○", "dim", ""))
    if call.error:
        remark = one_line(call.error.message or call.error.code) or remark
    values = call.input.values() if isinstance(call.input, dict) else [call.input]
    given = clipped(", ".join(map(one_line, values)), 48 if remark else _LONGEST_NOTE)
    return _note((f"{icon} ", colour), one_line(call.name), (f" {given}", "dim"), (f"  {remark}", colour))


def _note(*pieces: str | tuple[str, str]) -> Text:
    return Text.assemble(*pieces, no_wrap=True, overflow="ellipsis")


def _panel(kind: str, body: RenderableType, colour: str) -> Panel:
    return Panel(body, title=kind, title_align="left", border_style=colour)
