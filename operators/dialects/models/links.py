"""Citations that a model writes into its text, as a link or a marker after the claim."""

import re
from collections.abc import Sequence

from ssepipe.operators.answer.citations.sentences import LOOK_BACK, last_sentence
from ssepipe.operators.answer.citations.sources import Source
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.dialects.models.fields import lookup, optional
from ssepipe.operators.protocol.parts import Parts, TextWriter
from ssepipe.operators.values.json_text import Json

_LINK = re.compile(r"\s*(?:\(?\[|\(?https?://|【)")
_LINK_LABEL = re.compile(r"\[[^\[\]]*\]\(\Z")
_WORD = re.compile(r"[^\W_]")
# Code is matched only to be passed over: `row[1]` cites nothing.
_MARKERS = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`|(?P<markers>(?:\[\d{1,4}(?:, ?\d{1,4})*\])+)", re.DOTALL)


class Links:
    """Cites the claims of one text part."""

    def __init__(self, parts: Parts, text: TextWriter) -> None:
        self._parts, self._text = parts, text
        self._seen: set[tuple[object, ...]] = set()
        self._early: list[tuple[int, int, Source]] = []
        self._link_end = 0
        self._claim: tuple[int, int] | None = None

    def annotate(self, annotation: Json, out: list[Chunk]) -> None:
        """Take an OpenAI annotation. A repeat is ignored, and one without a span only names a source."""
        fields = lookup(annotation, dict, "url_citation") or annotation
        url, file_id = optional(fields, "url", str), lookup(fields, str, "file_id")
        title = lookup(fields, str, "title") or lookup(fields, str, "filename")
        if not (url or file_id):
            return
        source = self._parts.source(out, url=url, title=title, key=file_id)
        start, end = optional(fields, "start_index", int), optional(fields, "end_index", int)
        if file_id and end is None:
            start = end = optional(fields, "index", int)
        if start is None or not end or not 0 <= start <= end or (start, end, source.source_id) in self._seen:
            return
        self._seen.add((start, end, source.source_id))
        if end > self._text.length:
            self._early.append((start, end, source))
        else:
            self._cite_span(start, end, source, out)

    def flush(self, out: list[Chunk]) -> None:
        """Cite the annotations that came ahead of their text."""
        for start, end, source in self._early:
            if start <= self._text.length:
                self._cite_span(start, end, source, out)
        self._early.clear()

    def cite_markers(self, numbered: Sequence[Source], out: list[Chunk]) -> None:
        """Cite each `[n]` in the text, which counts `numbered` from 1."""
        for found in _MARKERS.finditer(self._text.read()):
            numbers = map(int, re.findall(r"\d+", found["markers"] or ""))
            sources = [numbered[number - 1] for number in numbers if 0 < number <= len(numbered)]
            if sources and found.span() not in self._seen:
                self._seen.add(found.span())
                self._cite_before(*found.span(), sources, out)

    def _cite_span(self, start: int, end: int, source: Source, out: list[Chunk]) -> None:
        if label := _LINK_LABEL.search(self._text.read(max(start - 200, 0), start)):  # the span is a link's target
            self._cite_before(start - len(label[0]), end + 1, [source], out)
        elif start == end or _LINK.match(self._text.read(start, start + 20)):
            self._cite_before(start, end, [source], out)
        else:
            self._text.cite(start, end, [source], out)

    def _cite_before(self, start: int, end: int, sources: list[Source], out: list[Chunk]) -> None:
        follows_link = self._link_end <= end
        floor = max(start - LOOK_BACK, self._link_end if follows_link else 0)
        before = self._text.read(floor, start).rstrip(" ([")
        if _WORD.search(before):
            first, last = last_sentence(before)
            self._claim = (floor + last - len(before[first:last].lstrip(" ,;:)")), floor + last)
        elif not (follows_link and self._claim):  # links that stand side by side share a claim
            self._claim = (start, end)
        self._link_end = end
        self._text.cite(*self._claim, sources, out)
