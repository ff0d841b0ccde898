"""What must stand in place of a dropped tag, so that no words or numbers fuse and no power is lost."""

import re
from enum import IntEnum

LONGEST_POWER = 120  # characters, with the closing tag

_LINE_TAG = re.compile(r"[uod]l|li|d[dt]|p|pre|div|h[1-6r]|blockquote|t(?:able|head|body|foot|r)|caption|section")
_CELL_TAGS = ("td", "th")
# These may stand inside a word, as in "<b>A</b>irway".
_INLINE_TAGS = {"a", "abbr", "b", "cite", "code", "em", "i", "ins", "mark", "small", "span", "strong", "u"}

_LETTER = r"[^\W_\u0e00-\u0eff\u2e80-\ua4cf]"  # or digit, of a script that puts spaces between words
_INSIDE_NUMBER = r"(?<=\d)(?=[.,]?\d)|(?<=\d[.,])(?=\d)"
INSIDE_WORD = re.compile(rf"(?<={_LETTER})(?={_LETTER})|{_INSIDE_NUMBER}")
"""Matches at an offset that is inside a word or a number."""
_POWER_END = re.compile(r"</sup\s*>", re.IGNORECASE)
_ANY_TAG = re.compile(r"</?[A-Za-z][^<>]*>")
_NO_POWER = re.compile(r"\s*|[®™©℠†‡*]+")
_ORDINAL = re.compile(r"st|nd|rd|th")
_ONE_TERM = re.compile(r"[-+−–]?[\w.,]*[-+−]?|\([^()]*\)|\[[^\[\]]*\]")


class Gap(IntEnum):
    """What a dropped tag keeps apart. Of several tags in a row, the greatest counts."""

    NUMBERS = 1
    WORDS = 2
    ELEMENTS = 3  # words, and a number from a sign or a decimal point
    CELLS = 4
    LINES = 5


_WOULD_FUSE = {
    Gap.NUMBERS: re.compile(_INSIDE_NUMBER),
    Gap.WORDS: INSIDE_WORD,
    Gap.ELEMENTS: re.compile(rf"{INSIDE_WORD.pattern}|(?<=\d)[-−–.,]"),
    Gap.CELLS: re.compile(r"(?<=\S)\S"),
    Gap.LINES: re.compile(r"(?<=\S)\S"),
}


def gap_of(name: str, closing: bool, empty: bool, *, after_closing_tag: bool) -> Gap | None:
    """The gap that a tag leaves."""
    if _LINE_TAG.fullmatch(name):
        return Gap.LINES
    if name in _CELL_TAGS:
        return Gap.CELLS
    if name == "sub":
        return Gap.NUMBERS
    if after_closing_tag and not (closing or empty):
        return Gap.ELEMENTS if name in _INLINE_TAGS else Gap.CELLS
    if empty or name not in _INLINE_TAGS:
        return Gap.WORDS
    return Gap.NUMBERS if name == "cite" else None


def would_fuse(gap: Gap, before: str, after: str) -> bool:
    """Whether `before` and `after` need white space between them."""
    return _WOULD_FUSE[gap].match(before + after[:1], len(before)) is not None


def power_signs(before: str, text: str, at: int, *, final: bool) -> tuple[str, str] | None:
    """What to write for a `<sup>` that ends at `text[at]`, and for its `</sup>`. None until more text comes."""
    end = _POWER_END.search(text, at, at + LONGEST_POWER)
    if not end:
        return ("^", "") if final or len(text) >= at + LONGEST_POWER else None
    power = _ANY_TAG.sub("", text[at : end.start()])
    if _NO_POWER.fullmatch(power) or (before[-1:].isdigit() and _ORDINAL.fullmatch(power)):
        return "", ""
    return ("^", "") if _ONE_TERM.fullmatch(power) else ("^(", ")")
