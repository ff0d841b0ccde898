"""One text part: strips its tags and notes the spans that they mark."""

import attrs

from ssepipe.operators.answer.citations.code import CodeTracker
from ssepipe.operators.answer.citations.linker import Linker
from ssepipe.operators.answer.citations.markup import (
    KNOWN_TAGS,
    LONGEST_CACHED,
    OWN_TAGS,
    PASSAGES,
    Tag,
    is_tag_start,
    parse_short_tag,
    parse_tag,
    split_at_tags,
    without_half_tag,
)
from ssepipe.operators.answer.citations.sentences import LOOK_BACK, last_sentence
from ssepipe.operators.answer.citations.spacing import Gap, power_signs, would_fuse
from ssepipe.operators.answer.citations.values import Cited, PassageMarked, TagDropped
from ssepipe.operators.chunks import Chunk, TextDelta
from ssepipe.operators.values.errors import LimitExceeded

_DEEPEST = 8
_LONGEST_NAME = 40
_NUMBERS = Gap.NUMBERS
_new = object.__new__
_ALWAYS_RESCANNED = 2048  # longer held text is scanned again only as it grows by an eighth, to stay linear


@attrs.define
class _OpenSpan:
    tag: Tag
    start: int
    piece: int
    next_piece: int | None = None  # where the next of its kind opens, and where it ends if it is never closed


class MarkedPart:
    """Takes a part's deltas, however they are cut."""

    def __init__(self, part_id: str, number: int, limit: int, linker: Linker) -> None:
        self.id, self._number, self._limit, self._linker = part_id, number, limit, linker
        self.pieces: list[str] = []
        """The text so far, without tags. No piece is empty."""
        self.idle = True
        """Whether a delta without "<" can simply be appended to `pieces`."""
        self._previous: MarkedPart | None = None
        self._held = ""  # from a "<" on, while its meaning depends on what follows
        self._rescan_at = 0
        self._short = min(limit, LONGEST_CACHED)
        self._measured = self._length = 0  # the length of the first `_measured` pieces
        self._spans: dict[str, list[_OpenSpan]] = {name: [] for name in ("cite", *PASSAGES)}
        self._gap: Gap | None = None  # left by the tags since the last piece
        self._closed_at = -1  # how many pieces there were at the last closing tag
        self._power_end = ""
        self._code, self._code_read = CodeTracker(), 0
        self._dropped: set[str] = set()

    def follow(self, previous: "MarkedPart") -> None:
        """Note the part before this one: a `Result` joins their texts."""
        self._previous, previous._previous = previous, None  # one step back is enough
        self._gap, self.idle = previous._gap, not previous._gap

    def feed(self, chunk: TextDelta, out: list[Chunk], final: bool = False) -> None:
        """Append to `out` the text that is certain by now, and then its marks. If `final`, no more text comes."""
        text = self._held + chunk.delta
        if self._held and not final and chunk.provider_metadata is None:
            size = len(text)
            if size < self._rescan_at or (size <= self._short and ">" not in chunk.delta and is_tag_start(text)):
                self._held = text
                return
        pieces, first_piece, first_mark = self.pieces, len(self.pieces), len(out)
        try:
            self._held, self._rescan_at = "", 0
            tokens = split_at_tags(text)
            last, index, at = len(tokens) - 1, 0, 0
            while True:
                if words := tokens[index]:
                    self._write(words) if self._gap else pieces.append(words)
                if index == last:
                    return
                raw = tokens[index + 1]
                size = len(raw)
                if size > self._limit:
                    raise LimitExceeded(f"a tag is longer than {self._limit:,} characters (held_markup)")
                index += 2
                at += len(words) + size
                if not (tag := raw[-1] == ">" and (parse_short_tag if size <= LONGEST_CACHED else parse_tag)(raw)):
                    if not final:
                        self._held = raw
                        if size > _ALWAYS_RESCANNED:
                            self._rescan_at = min(size + size // 8, self._limit + 1)
                        return
                    self._write("<")  # it never became a tag, but one may begin inside it
                    tokens = split_at_tags(raw[1:])
                    last, index, at = len(tokens) - 1, 0, at - size + 1
                elif tag.name in OWN_TAGS:
                    self._own_tag(tag, out)
                elif not self._other_tag(tag, text, at - size, at, out, final):
                    self._held = text[at - size :]
                    return
        finally:  # also for the words ahead of a tag that is too long
            self.idle = not (self._held or self._gap)
            if len(out) > first_mark:
                for mark in out[first_mark:]:
                    mark.origin = chunk.origin
            if len(pieces) > first_piece or chunk.provider_metadata is not None:
                delta = "".join(pieces[first_piece:])
                new = _new(TextDelta)  # in half the time of its constructor
                new.id, new.delta, new.provider_metadata = self.id, delta, chunk.provider_metadata
                new.cursor, new.origin = chunk.cursor, chunk.origin
                new.payload, new.event_id, new.mistyped = b"", None, ()
                out.insert(first_mark, new)

    def close(self, out: list[Chunk], *, cut: bool = False) -> None:
        """End the part. If it was `cut`, half a tag is dropped and half a claim is not cited."""
        if cut:
            self._held = without_half_tag(self._held)
        self.feed(TextDelta(self.id, ""), out, final=True)
        claims = self._spans["cite"]
        if cut and claims and claims[-1].next_piece is None:
            claims.pop()
        for spans in self._spans.values():
            while spans:
                span = spans.pop()
                self._close_span(span, span.next_piece, out)

    def _write(self, words: str) -> None:
        gap, self._gap = self._gap, None
        if gap and not words[0].isspace() and would_fuse(gap, self._tail(), words):
            for spans in self._spans.values():
                for span in spans:
                    if span.piece == len(self.pieces):  # the space is no part of a span that has just opened
                        span.start, span.piece = span.start + 1, span.piece + 1
            self.pieces.append("\n" if gap is Gap.LINES and not self._in_table_row() else " ")
        self.pieces.append(words)

    def _leave_gap(self, tag: Tag) -> None:
        pieces = self.pieces
        gap = tag.gap_after_closing_tag if self._closed_at == len(pieces) else tag.gap
        if tag.closing:
            self._closed_at = len(pieces)
        if gap is _NUMBERS and pieces and pieces[-1][-1].isalpha():  # most citations: the next delta stays cheap
            return
        if gap and gap > (self._gap or 0):
            self._gap = gap

    def _own_tag(self, tag: Tag, marks: list[Chunk]) -> None:
        self._leave_gap(tag)
        spans = self._spans.get(tag.name)
        if tag.closing:
            if spans:
                self._close_span(spans.pop(), None, marks)
        elif spans is None:
            self._cite(tag, self._offset(), "", marks)
        elif not tag.empty:
            if spans and spans[-1].next_piece is None:
                spans[-1].next_piece = len(self.pieces)
            if len(spans) == _DEEPEST:  # each span copies its text, so endless nesting would be quadratic
                self._close_span(spans[0], spans.pop(0).next_piece, marks)
            spans.append(_OpenSpan(tag, self._offset(), len(self.pieces)))
        elif tag.name == "cite":
            self._cite_last_sentence(tag, len(self.pieces), self._offset(), marks)
        if tag.spelling != tag.name:  # "<Drug>" may be a blank in a form
            self._report(tag, marks)

    def _other_tag(self, tag: Tag, text: str, start: int, end: int, marks: list[Chunk], final: bool) -> bool:
        """Handle the tag at `text[start:end]`. False if that must wait for more text."""
        self._code.advance("".join(self.pieces[self._code_read :]))
        self._code_read = len(self.pieces)
        is_text = tag.is_text or self._code.in_code(text, end, final=final)
        if is_text is None:
            return False
        if is_text:
            self._write(text[start:end])
        elif tag.name == "br":
            self._write(" ")
        elif tag.name == "sup" and not (tag.closing or tag.empty):
            if (signs := power_signs(self._tail(), text, end, final=final)) is None:
                return False
            opening, self._power_end = signs
            if opening:
                self._write(opening)
        else:
            if tag.name == "sup" and self._power_end:
                self._write(self._power_end)
                self._power_end = ""
            elif tag.name not in KNOWN_TAGS:
                self._report(tag, marks)
            self._leave_gap(tag)
        return True

    def _report(self, tag: Tag, marks: list[Chunk]) -> None:
        if tag.name not in self._dropped:
            self._dropped.add(tag.name)
            marks.append(TagDropped(self.id, self._number, tag.spelling[:_LONGEST_NAME]))

    def _close_span(self, span: _OpenSpan, end_piece: int | None, marks: list[Chunk]) -> None:
        tag, start = span.tag, span.start
        text = "".join(self.pieces[span.piece : end_piece])
        if tag.name != "cite":
            marks.append(PassageMarked(self.id, self._number, start, start + len(text), tag.name, tag.authority, text))
        elif text and not text.isspace():
            self._cite(tag, start, text, marks)
        else:
            self._cite_last_sentence(tag, span.piece, start, marks)

    def _cite_last_sentence(self, tag: Tag, piece: int, offset: int, marks: list[Chunk]) -> None:
        recent = self._recent(piece)
        if (previous := self._previous) and not recent.strip():  # the tag opens this part, and trails the one before
            previous._cite_last_sentence(tag, len(previous.pieces), previous._offset(), marks)
            return
        start, end = last_sentence(recent)
        self._cite(tag, offset - len(recent) + start, recent[start:end], marks)

    def _cite(self, tag: Tag, start: int, claim: str, marks: list[Chunk]) -> None:
        mark = Cited(self.id, self._number, start, start + len(claim), claim, [])
        self._linker.link(mark, tag.source_ids, tag.name != "cite", marks)

    def _recent(self, piece: int, *, one_line: bool = False) -> str:
        """Up to `LOOK_BACK` characters before a piece."""
        recent = ""
        while piece > 0 and len(recent) < LOOK_BACK and not (one_line and "\n" in recent):
            recent = "".join([text[-LOOK_BACK:] for text in self.pieces[max(piece - 64, 0) : piece]]) + recent
            piece -= 64
        return recent[-LOOK_BACK:]

    def _tail(self) -> str:
        """The last two characters."""
        pieces = self.pieces or (self._previous.pieces if self._previous else [""])
        return "".join([piece[-2:] for piece in pieces[-2:]])[-2:]

    def _in_table_row(self) -> bool:
        """A line break would end a row of a Markdown table."""
        return "|" in self._recent(len(self.pieces), one_line=True).rpartition("\n")[2]

    def _offset(self) -> int:
        self._length += len("".join(self.pieces[self._measured :]))
        self._measured = len(self.pieces)
        return self._length


def strip_tags(text: str, linker: Linker | None = None, marks: list[Chunk] | None = None) -> str:
    """A whole text without its tags. Its marks are appended to `marks`."""
    out: list[Chunk] = []
    part = MarkedPart("", 0, len(text), linker or Linker(()))
    part.feed(TextDelta("", text), out, final=True)
    part.close(out)
    if marks is not None:
        marks += [chunk for chunk in out if not isinstance(chunk, TextDelta)]
    return "".join(part.pieces)
