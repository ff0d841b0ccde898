"""Reads streamed Markdown so that nothing in it is live, and no word or sign of it is lost.

Raw HTML, images and link definitions are text. So is a link to anything but a web address.
"""

import re
from collections.abc import Callable

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock
from markdown_it.rules_block.table import escapedSplit, getLine
from markdown_it.rules_inline import StateInline

from ssepipe.sinks.render.plain import is_web_address

_BlockRule = Callable[[StateBlock, int, int, bool], bool]
_DEEPEST = 40  # markdown-it drops what is nested past its own limit, so stop nesting well before that
_COMPARISON = re.compile(r">(?:=| ?[-−+.]?\d(?!\d*[.)] ))")  # ">65 years", but not the quoted list "> 1. "
_TIMES = re.compile(r"(?<=[0-9A-Za-z)])\*(?=[0-9A-Za-z(])|(?<=\d)\*\*(?=\d)")  # "4*10*9/L"
_LANGUAGE = re.compile(r"(?!mermaid|math)[A-Za-z][\w+#-]*|")  # viewers run those two


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return is_web_address(url)

    def normalizeLinkText(self, link: str) -> str:
        return link


def _shallow(rule: _BlockRule) -> _BlockRule:
    return lambda state, start, end, silent: state.level < _DEEPEST and rule(state, start, end, silent)


def _blockquote(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    is_comparison = _COMPARISON.match(state.src, state.bMarks[start] + state.tShift[start])
    return not is_comparison and rules_block.blockquote(state, start, end, silent)


def _fence(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Words after the opening fence are content, unless they name a language."""
    found = rules_block.fence(state, start, end, silent)
    if found and not silent:
        fence = state.tokens[-1]
        fence.info = fence.info.strip()
        if not _LANGUAGE.fullmatch(fence.info):
            fence.content, fence.info = f"{fence.info}\n{fence.content}", ""
    return found


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Cells past the header's width join the last cell, where GFM would drop them."""
    first = len(state.tokens)
    found = rules_block.table(state, start, end, silent)
    cells = []
    for token in state.tokens[first:]:
        if token.type == "inline":
            cells.append(token)
        elif token.type == "tr_close" and cells[-1].map:
            written = escapedSplit(getLine(state, cells[-1].map[0]).strip().removeprefix("|"))
            cells[-1].content = "|".join(written[len(cells) - 1 :]).removesuffix("|").strip()
            cells = []
    return found


def _times(state: StateInline, silent: bool) -> bool:
    sign = _TIMES.match(state.src, state.pos, state.posMax)
    if sign:
        if not silent:
            state.push("text", "", 0).content = sign[0]
        state.pos = sign.end()
    return bool(sign)


def _build() -> MarkdownIt:
    # Without text_join, an escape or entity stays a token of its own that knows how it was written.
    parser = _Parser("js-default").disable(["image", "reference", "text_join"])
    interrupted = ["paragraph", "blockquote", "list"]
    parser.block.ruler.at("blockquote", _shallow(_blockquote), {"alt": interrupted})
    parser.block.ruler.at("list", _shallow(rules_block.list_block), {"alt": ["paragraph", "blockquote"]})
    parser.block.ruler.at("fence", _fence, {"alt": interrupted})
    parser.block.ruler.at("table", _table, {"alt": ["paragraph"]})
    parser.inline.ruler.before("emphasis", "times", _times)
    return parser


PARSER = _build()
