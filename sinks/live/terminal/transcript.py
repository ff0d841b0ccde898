"""An answer in the order of its arrival: text, reasoning, tool calls and the user's messages."""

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
from ssepipe.sinks.render.activity import NEEDS_ANSWER, NEEDS_APPROVAL, ToolStates, failure_reason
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
_MAX_NOTE_LENGTH = 200
_END = attrgetter("end")
_TOOL_ICONS = {
    "done": ("✓", "green"),
    "failed": ("✗", "red"),
    "denied": ("✗", "yellow"),
    NEEDS_APPROVAL: ("?", "yellow"),
    NEEDS_ANSWER: ("?", "yellow"),
}


class TextRange(NamedTuple):
    """A range of `Result.text` that nothing interrupts."""

    start: int
    end: int


class UserMessage(NamedTuple):
    text: str


class Reasoning(NamedTuple):
    text: str


Item = TextRange | UserMessage | Reasoning | ToolCall


def items_of(result: Result) -> list[Item]:
    """Cheap to list, so that a view can draw only those that it has room for."""
    items: list[Item] = []
    user_turns = deque(result.run.user_turns if result.run else ())
    documents = {document.kind for document in result.documents}
    at, steps, interrupted = 0, 0, True
    for part in result.message.parts:
        kind = part["type"]
        if kind == "text" and part["text"]:
            last = items[-1] if items and not interrupted else None
            start = last.start if isinstance(last, TextRange) and items.pop() else at
            at += len(part["text"])
            items.append(TextRange(start, at))
            interrupted = False
        elif kind == "step-start":
            while user_turns and user_turns[0].after_steps <= steps:
                items.append(UserMessage(user_turns.popleft().text))
            steps, interrupted = steps + 1, True
        elif kind == "reasoning" and part.get("text"):
            items.append(Reasoning(part["text"]))
        elif ToolCall.is_in(part) and (call := ToolCall.of(part)).name not in documents:
            items.append(call)
    return items + [UserMessage(turn.text) for turn in user_turns]


class Transcript:
    """Draws items. A running view gives `longest`, and gets only about so many characters from the end of each text."""

    def __init__(self, result: Result, numbered: list[Reference], longest: int | None = None) -> None:
        self._result, self._numbers, self._longest = result, source_numbers(numbered), longest
        self._states = ToolStates(result, live=longest is not None)
        self._marks = {name: sorted(getattr(result, name), key=_END) for name in ("citations", "passages")}

    def draw(self, item: Item) -> RenderableType:
        match item:
            case TextRange():
                return Prose(answer_tokens(self._excerpt(item), self._numbers))
            case UserMessage():
                return Text.assemble(("You › ", "bold blue"), (one_line(item.text), "blue"))
            case Reasoning():
                return _note(("· thinking ", "dim"), (one_line(item.text[:_MAX_NOTE_LENGTH]), "dim italic"))
            case ToolCall():
                return _tool_line(item, self._states.of(item))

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

    def _excerpt(self, text_range: TextRange) -> Result:
        """The result with only this range of text, and the marks in it."""
        result, (start, end) = self._result, text_range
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


def _tool_line(call: ToolCall, state: str) -> Text:
    icon, colour = _TOOL_ICONS.get(state, ("○", "dim"))
    remark = "" if state in ("done", "running") else failure_reason(call) or state
    values = call.input.values() if isinstance(call.input, dict) else [call.input]
    given = clipped(", ".join(map(one_line, values)), 48 if remark else _MAX_NOTE_LENGTH)
    return _note((f"{icon} ", colour), one_line(call.name), (f" {given}", "dim"), (f"  {remark}", colour))


def _note(*pieces: str | tuple[str, str]) -> Text:
    return Text.assemble(*pieces, no_wrap=True, overflow="ellipsis")


def _panel(kind: str, body: RenderableType, colour: str) -> Panel:
    return Panel(body, title=kind, title_align="left", border_style=colour)
