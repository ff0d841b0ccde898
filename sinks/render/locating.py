"""Finds where the words of parsed Markdown stood in its source, which markdown-it knows only by line."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from markdown_it.token import Token

CODE_BLOCKS = ("fence", "code_block")
_LINE_END = re.compile(r"\r\n?|\n")
_WORD = re.compile(r"[^\s|]+|\|")  # parsing changes only white space and the escapes of pipes
_LINK_END = re.compile(r"\]\((?:[^()]|\([^()]*\))*\)|>|")


class Word(NamedTuple):
    start: int  # in the source
    token: Token
    at: int  # where it starts in the token's content
    length: int


def line_starts(source: str) -> list[int]:
    """The offset of each line, and then that of the end."""
    return [0, *(found.end() for found in _LINE_END.finditer(source)), len(source)]


def words(source: str, blocks: list[Token], lines: list[int]) -> Iterator[Word]:
    """Every word that is shown, in order."""
    position = 0
    for block in blocks:
        if block.map is None:
            continue
        position, end = max(position, lines[block.map[0]]), lines[block.map[1]]
        for token in block.children or [block]:
            if token.type == "link_close":
                position += len(found[0]) if (found := _LINK_END.match(source, position, end)) else 0
            elif (start := source.find(written := _opening(token), position, end)) >= 0:
                position = start + len(written)
                if token.type == "text_special":
                    yield Word(start, token, 0, len(token.content))
            if token.type in ("text", "code_inline", *CODE_BLOCKS):
                for word in _WORD.finditer(token.content):
                    if (start := source.find(word[0], position, end)) >= 0:
                        position = start + len(word[0])
                        yield Word(start, token, word.start(), len(word[0]))


def _opening(token: Token) -> str:
    """The markup that comes before a token's words, and could be mistaken for them."""
    if token.type == "list_item_open":
        return token.info + token.markup
    return token.markup if token.type.startswith(("text_special", "em_", "strong_", "s_", "code_inline")) else ""
