"""Redacts the text and reasoning parts of an answer, and moves their marks with their words."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import attrs

from ssepipe.operators import chunks as c
from ssepipe.operators.answer.citations.stock import Span, with_moved_citations
from ssepipe.operators.answer.citations.values import CardPlaced, CitationMissed, Cited, Mark, PassageMarked
from ssepipe.operators.answer.redaction.growing import GrowingRedaction
from ssepipe.operators.answer.redaction.rule import Rule

Delta = c.TextDelta | c.ReasoningDelta


@attrs.define
class Part:
    """Where a part lies in the text of its `Sequence`."""

    sequence: "Sequence"
    start: int


class Sequence:
    """Parts that follow each other. A `Result` joins them, so they are matched as one text.

    Chunks wait in order behind text that is not decided yet. `release` gives those that are ready.
    """

    def __init__(self, rule: Rule, limit: int) -> None:
        self.text = GrowingRedaction(rule, limit)
        self.is_open = False
        self.waiting: deque[tuple[c.Chunk, Part | None, int]] = deque()  # with the text's length after each
        self._rule = rule
        self._released = 0
        self._boundaries = 0  # the starts and ends of parts and steps that wait

    @property
    def may_be_overtaken(self) -> bool:
        """Whether all that waits belongs to an open part, so that other chunks can go first and change nothing."""
        return self.is_open and not self._boundaries

    def add(self, chunk: c.Chunk, part: Part | None = None) -> None:
        """Queue a chunk. A delta, a mark or an end comes with its `part`."""
        delta = chunk.delta if part and isinstance(chunk, Delta) else ""
        self.waiting.append((chunk, part, self.text.length + len(delta)))
        self._boundaries += not isinstance(chunk, Delta | Mark)
        if delta:
            self.text.add(delta)

    def release(self, out: list[c.Chunk]) -> None:
        """Append the chunks that are ready, and as much of the next delta as is."""
        text = self.text
        while self.waiting:
            chunk, part, end = self.waiting[0]
            if part and isinstance(chunk, Delta):
                start, self._released = self._released, text.moved(min(end, text.settled))
                delta = text.result(start, self._released)
                if delta or (chunk.provider_metadata is not None and end <= text.settled):
                    metadata = self._rule.value(chunk.provider_metadata)
                    out.append(type(chunk)(chunk.id, delta, metadata, cursor=chunk.cursor, origin=chunk.origin))
                if end > text.settled:
                    return
            elif part and isinstance(chunk, c.TextEnd) and chunk.citations:
                out.append(self._moved_end(chunk, part, end))
            else:
                out.append(self._moved(chunk, part) if part and isinstance(chunk, Mark) else chunk)
            self.waiting.popleft()
            self._boundaries -= not isinstance(chunk, Delta | Mark)

    def _moved_end(self, chunk: c.TextEnd, part: Part, end: int) -> c.TextEnd:
        text = self.text
        base = text.moved(part.start)

        def move(spans: list[Span]) -> Iterator[Span]:
            for start, stop in spans:
                yield max(text.moved(part.start + start, to_start=True) - base, 0), text.moved(part.start + stop) - base

        chunk.counted_in = text.source(part.start, end)
        return with_moved_citations(chunk, text.result(base, text.moved(end)), move)

    def _moved(self, mark: Mark, part: Part) -> Mark:
        text = self.text
        base = text.moved(part.start)
        if isinstance(mark, CardPlaced):
            return attrs.evolve(mark, offset=text.moved(part.start + mark.offset) - base)
        if not isinstance(mark, Cited | CitationMissed | PassageMarked):
            return mark
        field = "text" if isinstance(mark, PassageMarked) else "claim"
        start, end, words = part.start + mark.start, part.start + mark.end, getattr(mark, field)
        if 0 <= start <= end <= text.settled and text.source(start, end) == words:
            start, end = max(text.moved(start, to_start=True), base), text.moved(end)
            changes: dict[str, Any] = {"start": start - base, "end": end - base, field: text.result(start, end)}
        else:  # an operator upstream changed the text, and the `Result` will look for the words
            changes = {field: self._rule.text(words)}
        return attrs.evolve(mark, **changes)
