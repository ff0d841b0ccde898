"""Keeps the citations on a `text-end` on their words, when an operator has changed the part's text."""

from collections import defaultdict
from typing import Any

from ssepipe.operators.answer.citations.placing import locate
from ssepipe.operators.answer.citations.stock import Span, with_moved_citations
from ssepipe.operators.answer.message.parts import GrowingText
from ssepipe.operators.chunks import TextDelta, TextEnd, TextStart
from ssepipe.operators.core.stage import Stage

_MOST_PIECES = 1024


class CitationKeeper(Stage[Any, Any]):
    """The first one in a pipeline notes the text that the offsets count in. Later ones move them if it has changed."""

    def __init__(self) -> None:
        self._open: defaultdict[str, GrowingText] = defaultdict(GrowingText)

    def feed(self, items: list[Any], out: list[Any]) -> None:
        for item in items:
            if type(item) is TextDelta:
                text = self._open[item.id]
                text.pieces.append(item.delta)
                if len(text.pieces) > _MOST_PIECES:
                    text.compact()
            elif type(item) is TextStart:
                self._open[item.id] = GrowingText()
            elif type(item) is TextEnd and (ended := self._open.pop(item.id, None)) and item.citations:
                item = _for_text(item, str(ended))
            out.append(item)


def _for_text(end: TextEnd, text: str) -> TextEnd:
    old = end.counted_in = text if end.counted_in is None else end.counted_in

    def move(spans: list[Span]) -> list[Span | None]:
        starts = locate(text, [(start, old[start:stop]) for start, stop in spans])
        return [None if at is None else (at, at + b - a) for at, (a, b) in zip(starts, spans, strict=True)]

    return end if old == text else with_moved_citations(end, text, move)
