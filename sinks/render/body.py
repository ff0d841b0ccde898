"""The answer itself, as the marked tokens that the Markdown and HTML writers share."""

import re
from bisect import bisect_left
from collections.abc import Container
from itertools import pairwise

from markdown_it.token import Token

from ssepipe.operators.answer.citations.values import Card, Citation, Passage
from ssepipe.operators.answer.result import Document, Result
from ssepipe.sinks.render.marking import Mark, marked_tokens
from ssepipe.sinks.render.plain import one_line
from ssepipe.sinks.render.references import Reference

Numbers = dict[int | str | None, int]  # by source id
_BREAK = "\n\n"
_MARKER = re.compile(r" ?\[([1-9][0-9]{0,3})]")
_PASSAGE_NAMES = {"guideline": "Guideline", "drug": "Drug monograph"}
_DOCUMENT_FIELDS = ("title", "content")


def source_numbers(numbered: list[Reference]) -> Numbers:
    return {reference.source_id: reference.number for reference in numbered}


def question_lines(result: Result) -> list[str]:
    """The lines of the question, or of a worker's instructions, without blank ones."""
    asked = result.info.question or (result.run and result.run.meta and result.run.meta.prompt) or ""
    return list(filter(None, map(one_line, asked.splitlines())))


def answer_tokens(result: Result, numbers: Numbers, *, passage_starts: bool = False) -> list[Token]:
    passages = [passage for passage in result.passages if passage.text.strip(". \n")]
    marks = [
        *_footnotes(result.citations, numbers),
        *(Mark(_last_word_end(passage), "passage", passage) for passage in passages),
        *(Mark(passage.start, "passage_start", passage) for passage in passages if passage_starts),
        *(Mark(len(result.text) if card.offset is None else card.offset, "card", card) for card in result.cards),
    ]
    breaks = _breaks(result)
    source = _BREAK.join(result.text[start:end] for start, end in pairwise([0, *breaks, len(result.text)]))
    moved = [mark._replace(offset=mark.offset + len(_BREAK) * bisect_left(breaks, mark.offset)) for mark in marks]
    tokens = marked_tokens(source, moved)
    for block in tokens:
        cited: set[int] = set()
        for token in block.children or ():
            if cited and token.type == "text":
                token.content = without_markers(token.content, cited, result, numbers)
            cited = cited | {token.meta["value"]} if token.type == "footnote" else set()
    return tokens


def without_markers(text: str, cited: Container[int], result: Result, numbers: Numbers) -> str:
    """The text after the footnotes `cited`, without a leading "[5]" that cites the same source.

    Some services write such markers. They count the sources in the order sent, so they would contradict our numbers.
    """
    at = 0
    while (marker := _MARKER.match(text, at)) and int(marker[1]) <= len(result.sources):
        source_id = result.sources[int(marker[1]) - 1].source_id
        if not isinstance(source_id, str) or numbers.get(source_id) not in cited:
            break
        at = marker.end()
    return text[at:]


def document_tokens(document: Document, numbers: Numbers) -> list[Token]:
    return marked_tokens(document.content, _footnotes(document.citations, numbers))


def _footnotes(citations: list[Citation], numbers: Numbers) -> list[Mark]:
    return [
        Mark(citation.end, "footnote", number)
        for citation in citations
        for number in sorted(numbers[source.source_id] for source in citation.sources)
    ]


def _last_word_end(passage: Passage) -> int:
    """A label after the full stop would seem to belong to the next sentence."""
    return passage.start + len(passage.text.rstrip().removesuffix("."))


def _breaks(result: Result) -> list[int]:
    """Where a tool call or a new step came between two texts, which `Result.text` joins with nothing."""
    breaks: dict[int, None] = {}
    at = 0
    for part in result.message.parts:
        if part["type"] == "text":
            at += len(part["text"])
        elif 0 < at < len(result.text) and (part["type"] == "step-start" or "toolCallId" in part):
            breaks[at] = None
    return list(breaks)


def passage_label(passage: Passage) -> str:
    return ": ".join(filter(None, [_PASSAGE_NAMES.get(passage.kind, passage.kind), one_line(passage.authority)]))


def card_facts(card: Card) -> list[str]:
    """What a card's output says besides its title."""
    if card.output is None:
        return ["no output"]
    return _facts(card.output, ("title", "calcId")) if isinstance(card.output, dict) else [one_line(card.output)]


def document_title(document: Document) -> str:
    return one_line(document.title) or one_line(document.kind)


def document_facts(document: Document) -> list[str]:
    """The fields that the title and content leave out."""
    return _facts(document.fields, [name for name in _DOCUMENT_FIELDS if isinstance(document.fields.get(name), str)])


def _facts(fields: dict[str, object], shown: Container[str]) -> list[str]:
    return [
        f"{one_line(name)}: {one_line(value)}"
        for name, value in fields.items()
        if name not in shown and value is not None
    ]
