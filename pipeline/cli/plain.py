"""Answers as plain text, for pipes and files."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise, takewhile
from operator import eq, itemgetter

from ssepipe.cli.exits import say
from ssepipe.operators.answer.citations.values import Citation
from ssepipe.operators.answer.result import Result
from ssepipe.sinks.live.terminal.transcript import TextRange, items_of
from ssepipe.sinks.live.watcher import Watcher
from ssepipe.sinks.render.body import (
    Numbers,
    card_facts,
    document_facts,
    document_title,
    source_numbers,
    without_markers,
)
from ssepipe.sinks.render.caveats import remarks, status_warning
from ssepipe.sinks.render.plain import clipped, counted, one_line, showable
from ssepipe.sinks.render.references import references

_CR_AT_LINE_END = re.compile(r"\r$", re.MULTILINE)


def without_controls(text: str) -> str:
    """Replace control characters. A lone CR would let later words overwrite earlier ones."""
    return _CR_AT_LINE_END.sub("", showable(text)).replace("\r", "\n")


def plain_text(result: Result) -> str:
    """The answer as it was written, with a number after each cited claim."""
    numbers = source_numbers(references(result))
    labels = _labels(result.citations, numbers)
    ranges = [_labelled(result.text, text_range, labels, result, numbers) for text_range in _text_ranges(result)]
    passages = [without_controls(passage).strip("\n") for passage in [*ranges, *_appendix(result)]]
    return "".join(f"{passage}\n\n" for passage in passages if passage).removesuffix("\n")


class PlainFollower(Watcher):
    """Prints text as it comes. What is printed cannot be taken back, so a withdrawal gets a line that says so."""

    name = "stdout"
    interval = 0.25

    def __init__(self) -> None:
        super().__init__()
        self._printed: list[str] = []
        self._reported_pauses: set[str | None] = set()
        self._last_characters = "\n\n"  # of the output, which starts as if after a blank line

    def update(self, so_far: Result) -> None:
        texts = [without_controls(so_far.text[start:end]) for start, end in _text_ranges(so_far)]
        kept = sum(takewhile(bool, map(eq, texts, self._printed)))
        changed, new = self._printed[kept:], texts[kept:]
        if len(changed) == 1 and new and new[0].startswith(changed[0]):
            self._print(new.pop(0).removeprefix(changed[0]))
        elif withdrawn := "".join(changed):
            opening = clipped(one_line(withdrawn[:200]), 40)
            self._print_paragraph(f'[withdrawn: the last {counted(len(withdrawn), "character")}, from "{opening}"]\n\n')
        for text in new:
            self._print_paragraph(text)
        self._printed = texts
        self._report_pauses(so_far)

    async def close(self, result: Result) -> None:
        await super().close(result)
        self.update(result)
        for passage in _appendix(result):
            self._print_paragraph(without_controls(passage))
        self._print("" if self._last_characters.endswith("\n") else "\n")

    def _report_pauses(self, so_far: Result) -> None:
        """A run may wait for hours, and silence would look like a hang."""
        waiting = {pause.id: pause for pause in so_far.run.open_pauses} if so_far.run else {}
        for pause_id in waiting.keys() - self._reported_pauses:
            say(f"the run waits for a reply: {waiting[pause_id].tool_name or 'input'}")
        self._reported_pauses = set(waiting)

    def _print_paragraph(self, text: str) -> None:
        self._print("\n" * (2 - len(self._last_characters) + len(self._last_characters.rstrip("\n"))) + text)

    def _print(self, text: str) -> None:
        print(text, end="", flush=True)
        self._last_characters = (self._last_characters + text[-2:])[-2:]


def _text_ranges(result: Result) -> list[TextRange]:
    return [item for item in items_of(result) if isinstance(item, TextRange)]


def _labels(citations: list[Citation], numbers: Numbers) -> list[tuple[int, list[int]]]:
    """Each place where claims end, with their numbers."""
    cited: defaultdict[int, set[int]] = defaultdict(set)
    for citation in citations:
        cited[citation.end] |= {numbers[source.source_id] for source in citation.sources}
    return [(end, sorted(cited[end])) for end in sorted(cited)]


def _labelled(
    text: str, text_range: TextRange, labels: list[tuple[int, list[int]]], result: Result, numbers: Numbers
) -> str:
    first, last = (bisect_right(labels, at, key=itemgetter(0)) for at in (text_range.start or -1, text_range.end))
    places = [(text_range.start, []), *labels[first:last], (text_range.end, [])]
    return "".join(
        without_markers(text[start:end], before, result, numbers) + " " * bool(after) + "".join(f"[{n}]" for n in after)
        for (start, before), (end, after) in pairwise(places)
    )


def _appendix(result: Result) -> Iterator[str]:
    numbered = references(result)
    numbers = source_numbers(numbered)
    for card in result.cards:
        yield "\n".join([f"Calculator: {one_line(card.title)}", *card_facts(card)])
    for document in result.documents:
        labels = _labels(document.citations, numbers)
        yield f"# {document_title(document)}"
        yield _labelled(document.content, TextRange(0, len(document.content)), labels, result, numbers)
        yield from document_facts(document)
    lines = [
        f"[{r.number}] " + " · ".join(filter(None, [r.title, *r.details, r.category, r.evidence, r.url]))
        for r in numbered
        if r.used
    ]
    suggestions = [f"You could ask: {one_line(question)}" for question in result.suggestions]
    yield from filter(None, map("\n".join, [lines, suggestions, remarks(result)]))
    # A redirected file does not include stderr, so it needs a warning of its own.
    if (warning := status_warning(result)) and (result.text or result.documents):
        yield f"[{warning}]"
