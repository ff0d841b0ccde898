"""One text part: strips its tags and notes the spans that they mark."""

import re
from collections.abc import Callable
from functools import lru_cache

import attrs

from ssepipe.operators.answer.citations.markup import KNOWN_TAGS, PASSAGES, Scanner, Tag
from ssepipe.operators.answer.citations.sentences import LOOK_BACK, last_sentence
from ssepipe.operators.answer.citations.sources import Source
from ssepipe.operators.answer.citations.values import CardPlaced, Cited, Mark, PassageMarked
from ssepipe.operators.chunks import Chunk, TextDelta

_KNOWN_STARTS = [f"<{slash}{name} " for slash in ("", "/") for name in KNOWN_TAGS]
_BETWEEN_ENTRIES = re.compile(r"[,;]|(?<=\d)\s+(?=\d)")
_DEEPEST = 8
_SOURCE_ID = re.compile(r"\s*(\d{1,30})\s*(?:-|$)")


@attrs.define
class Reference:
    """A tag that waits for its sources."""

    part_id: str
    part: int
    source_ids: tuple[int | None, ...]
    start: int
    end: int
    claim: str | None  # None for a calculator

    def resolved(self, sources: list[Source]) -> Mark:
        if self.claim is None:
            return CardPlaced(self.part_id, self.part, self.start, sources[0])
        return Cited(self.part_id, self.part, self.start, self.end, self.claim, sources)


@attrs.define
class _Opened:
    tag: Tag
    start: int
    piece: int
    next_piece: int | None = None  # where the next of its kind opens, and where it ends if it is never closed


@lru_cache(maxsize=1024)
def source_ids(index: str) -> tuple[int | None, ...]:
    """The sources that an `index` names, each once. None stands for an entry that names none."""
    ids: list[int | None] = []
    for entry in _BETWEEN_ENTRIES.split(index):
        first, *range_ends = entry.split("..")
        # In "7-1..3" the 3 is a span, not a source.
        for pair in [first, *(end for end in range_ends if "-" in end or "-" not in first)]:
            if pair.strip():
                ids.append(int(found[1]) if (found := _SOURCE_ID.match(pair)) else None)
    return tuple(dict.fromkeys(ids)) or (None,)


class MarkedPart:
    def __init__(self, part_id: str, number: int, limit: int, refer: Callable[[Reference, list[Chunk]], None]):
        self.id, self._number, self._refer = part_id, number, refer
        self.scanner = Scanner(limit)
        self.previous: MarkedPart | None = None
        self.pieces: list[str] = []  # the text so far, without tags
        self._measured = self._length = 0  # the length of the first `_measured` pieces
        self._opened: dict[str, list[_Opened]] = {name: [] for name in ("cite", *PASSAGES)}

    def feed(self, chunk: TextDelta, out: list[Chunk]) -> None:
        tokens: list[str | Tag] = []
        try:
            self.scanner.feed(chunk.delta, tokens)
        finally:  # the words ahead of a tag that is too long did arrive
            self._take(tokens, chunk, out)

    def close(self, out: list[Chunk], *, cut: bool = False) -> None:
        held = self.scanner.held
        # Half of a known tag, left by a cut, is no word of the answer.
        begins_tag = len(held) > 1 and any(held.startswith(s) or s.startswith(held) for s in _KNOWN_STARTS)
        if not (cut and begins_tag and ">" not in held):
            self._take(self.scanner.give_up(), TextDelta(self.id, ""), out)
        claims = self._opened["cite"]
        if cut and claims and claims[-1].next_piece is None:
            claims.pop()  # the source stands behind the whole claim, not behind half of it
        for opened in self._opened.values():
            while opened:
                self._close_span(opened.pop(), out, unclosed=True)

    def _take(self, tokens: list[str | Tag], chunk: TextDelta, out: list[Chunk]) -> None:
        text = ""
        marks: list[Chunk] = []
        for token in tokens:
            if not isinstance(token, str):
                if token.name == "br":
                    token = " "
                elif token.name == "sup" and not token.closing and self.pieces and self.pieces[-1][-1:].isdigit():
                    token = "^"  # without the tag, 10 to the 9th would read as 109
                else:
                    self._apply(token, marks)
                    continue
            self.pieces.append(token)
            text += token
        if text or chunk.provider_metadata is not None:
            out.append(TextDelta(self.id, text, chunk.provider_metadata, cursor=chunk.cursor))
        out += marks

    def _apply(self, tag: Tag, out: list[Chunk]) -> None:
        if tag.closing:
            if self._opened.get(tag.name):
                self._close_span(self._opened[tag.name].pop(), out)
        elif tag.name == "calculator":
            self._mark(tag, self._offset(), None, out)
        elif tag.name in self._opened and not tag.empty:
            opened = self._opened[tag.name]
            if opened and opened[-1].next_piece is None:
                opened[-1].next_piece = len(self.pieces)
            if len(opened) == _DEEPEST:  # each span copies its text, so endless nesting would be quadratic
                self._close_span(opened.pop(0), out, unclosed=True)
            opened.append(_Opened(tag, self._offset(), len(self.pieces)))
        elif tag.name == "cite":
            self._cite_last_sentence(tag, out)

    def _close_span(self, opened: _Opened, out: list[Chunk], *, unclosed: bool = False) -> None:
        name = opened.tag.name
        text = "".join(self.pieces[opened.piece : opened.next_piece if unclosed else None])
        if name != "cite":
            authority = opened.tag.attributes.get("authority")
            out.append(PassageMarked(self.id, self._number, opened.start, opened.start + len(text), name, authority))
        elif text.strip():
            self._mark(opened.tag, opened.start, text, out)
        else:
            self._cite_last_sentence(opened.tag, out, opened.piece, opened.start)

    def _cite_last_sentence(
        self, tag: Tag, out: list[Chunk], piece: int | None = None, offset: int | None = None
    ) -> None:
        piece, offset = (len(self.pieces), self._offset()) if piece is None or offset is None else (piece, offset)
        recent = ""
        while piece > 0 and len(recent) < LOOK_BACK:
            recent = "".join([text[-LOOK_BACK:] for text in self.pieces[max(piece - 64, 0) : piece]]) + recent
            piece -= 64
        recent = recent[-LOOK_BACK:]
        if self.previous and not recent.strip():  # the tag opens this part, and trails the one before
            self.previous._cite_last_sentence(tag, out)
            return
        start, end = last_sentence(recent)
        self._mark(tag, offset - len(recent) + start, recent[start:end], out)

    def _mark(self, tag: Tag, start: int, claim: str | None, out: list[Chunk]) -> None:
        ids = source_ids(tag.attributes.get("index", ""))
        self._refer(Reference(self.id, self._number, ids, start, start + len(claim or ""), claim), out)

    def _offset(self) -> int:
        self._length += sum(map(len, self.pieces[self._measured :]))
        self._measured = len(self.pieces)
        return self._length
