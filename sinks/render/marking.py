"""Puts marks into parsed Markdown. They go in after parsing, so that none can break the structure around it.

A mark is a token of type "footnote", "passage_start", "passage" (its end) or "card", with its value in `meta["value"]`.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from markdown_it.token import Token

from ssepipe.sinks.render.locating import CODE_BLOCKS, line_starts, words
from ssepipe.sinks.render.parsing import PARSER
from ssepipe.sinks.render.plain import showable

_BARE_URL = re.compile(r"(\bhttps?://[^\s/<>\"`|](?:[^\s<>\"`|()]|\([^\s<>\"`|()]*\))*(?<![.,:;!?'*_~\]]))")


class Mark(NamedTuple):
    offset: int
    type: str
    value: object

    def token(self) -> Token:
        return Token(self.type, "", 0, meta={"value": self.value})


_Placed = dict[int, list[tuple[int, Token]]]  # by the id of a token: its marks, each with an index into its content


def marked_tokens(source: str, marks: Sequence[Mark]) -> list[Token]:
    """Parse `source`, and put each mark after the last word that starts before its offset."""
    source = showable(source)
    blocks = PARSER.parse(source)
    within, before = _place(source, blocks, sorted(marks, key=lambda mark: mark.offset)) if marks else ({}, {})
    tokens = []
    for index, block in enumerate(blocks):
        tokens += _paragraph(before.get(index, []))
        tokens.append(block)
        if block.children:
            block.children = list(_linked(_joined(_with_marks(block.children, within))))
        elif block.type in CODE_BLOCKS:
            tokens += _paragraph([mark for _, mark in within.get(id(block), [])])
    return tokens + _paragraph(before.get(len(blocks), []))


def _place(source: str, blocks: list[Token], marks: list[Mark]) -> tuple[_Placed, dict[int, list[Token]]]:
    """The marks within tokens, and those that stand alone before the block of a given index."""
    lines = line_starts(source)
    located = list(words(source, blocks, lines))
    word_starts = [word.start for word in located]
    outermost = [(lines[block.map[0]], index) for index, block in enumerate(blocks) if block.map and not block.level]
    outermost.append((len(source), len(blocks)))
    within: _Placed = defaultdict(list)
    before: dict[int, list[Token]] = defaultdict(list)
    for mark in marks:
        following = bisect_left(word_starts, mark.offset)
        if following == 0:
            before[0].append(mark.token())
            continue
        block_start, block_index = outermost[bisect_left(outermost, (min(mark.offset, len(source)), 0))]
        if mark.type == "card" and (following == len(located) or word_starts[following] >= block_start):
            before[block_index].append(mark.token())
        else:
            word = located[following - 1]
            within[id(word.token)].append((word.at + min(mark.offset - word.start, word.length), mark.token()))
    return within, before


def _with_marks(children: list[Token], placed: _Placed) -> Iterator[Token]:
    """A mark waits for the end of a link or of code, and for emphasis that closes where it stands."""
    waiting: list[Token] = []
    in_link = 0
    for token in children:
        if token.type == "text" and not token.content:
            continue
        if token.nesting >= 0 and not in_link:
            yield from _distinct(waiting)
            waiting = []
        in_link += token.nesting if token.tag == "a" else 0
        done = 0
        for at, mark in placed.get(id(token), []):
            if token.type == "text" and not in_link and at > done:
                yield from _distinct(waiting)
                yield _text(token.content[done:at])
                waiting, done = [], at
            waiting.append(mark)
        if not done:
            yield token
        elif done < len(token.content):
            yield from _distinct(waiting)
            yield _text(token.content[done:])
            waiting = []
    yield from _distinct(waiting)


def _distinct(marks: list[Token]) -> list[Token]:
    """Marks that share a place name each footnote once."""
    return list({mark.meta["value"] if mark.type == "footnote" else -id(mark): mark for mark in marks}.values())


def _joined(tokens: Iterator[Token]) -> Iterator[Token]:
    """Neighbouring texts as one, since together they may spell markup that neither does alone."""
    pieces: list[str] = []
    for token in tokens:
        if token.type in ("text", "text_special"):
            pieces.append(showable(token.content).replace("\n", " ").replace("\r", " "))
            continue
        if pieces:
            yield _text("".join(pieces))
            pieces = []
        yield token
    if pieces:
        yield _text("".join(pieces))


def _linked(tokens: Iterator[Token]) -> Iterator[Token]:
    """Bare web addresses as links. Links within links, which markdown-it lets through, as their text."""
    in_link = 0
    for token in tokens:
        if token.tag == "a":
            in_link += token.nesting
            if in_link == (token.nesting > 0):
                yield token
        elif token.type != "text" or in_link:
            yield token
        else:
            for index, piece in enumerate(_BARE_URL.split(token.content)):
                if index % 2:
                    yield Token("link_open", "a", 1, attrs={"href": PARSER.normalizeLink(piece)})
                    yield from (_text(piece), Token("link_close", "a", -1))
                elif piece:
                    yield _text(piece)


def _text(content: str) -> Token:
    return Token("text", "", 0, content=content)


def _paragraph(marks: list[Token]) -> list[Token]:
    if not marks:
        return []
    inline = Token("inline", "", 0, children=_distinct(marks))
    if all(mark.type == "passage_start" for mark in marks):  # nothing to see, so no room for it
        return [inline]
    return [Token("paragraph_open", "p", 1, block=True), inline, Token("paragraph_close", "p", -1, block=True)]
