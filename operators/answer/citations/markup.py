"""Tells tags from text.

A tag is `<name>`, `</name>` or `<name/>` with only `key=value` attributes. Everything else is text.
"""

import re
from functools import lru_cache

import attrs

from ssepipe.operators.answer.citations.spacing import Gap, gap_of

PASSAGES = ("guideline", "drug")
OWN_TAGS = ("cite", "calculator", *PASSAGES)
KNOWN_TAGS = (*OWN_TAGS, "br", "sup", "sub")
LONGEST_CACHED = 128

_SPACE, _NAME, _KEY = r"[ \t\r\n]*+", r"[A-Za-z][\w-]*+", r"[A-Za-z][\w:-]*+"
_VALUE = r"""(?:"[^"\n]*+"|'[^'\n]*+'|[\w-][\w.,-]*+)"""
_HEAD = rf"{_NAME}{_SPACE}(?:{_KEY}{_SPACE}={_SPACE}{_VALUE}{_SPACE})*"
_HALF_ATTRIBUTE = rf"""{_KEY}{_SPACE}(?:={_SPACE}(?:"[^"\n]*+|'[^'\n]*+)?)?"""
_TAG = re.compile(rf"<(?:/{_NAME}{_SPACE}|{_HEAD}/?)>", re.ASCII)
_TAG_OR_START = re.compile(rf"(<(?:/{_NAME}{_SPACE}(?:>|\Z)|{_HEAD}(?:/?>|(?:/|{_HALF_ATTRIBUTE})?\Z)|/?\Z))", re.ASCII)
_ATTRIBUTE = re.compile(rf"({_KEY}){_SPACE}={_SPACE}({_VALUE})", re.ASCII)
_BETWEEN_ENTRIES = re.compile(r"[,;]|(?<=\d)\s+(?=\d)")
_SOURCE_ID = re.compile(r"\s*(\d{1,30})\s*(?:-|$)")

split_at_tags = _TAG_OR_START.split
"""Text and tags by turns, with text at both ends. The last tag may be only the start of one."""


@attrs.frozen
class Tag:
    """A parsed tag.

    Attributes:
        name: In lower case.
        spelling: The name as it was written.
        empty: Whether it closes itself.
        source_ids: The sources that its `index` names, each once. None stands for an entry that names none.
        is_text: Whether it only looks like a tag, as in "ALT<ULN >5 days".
    """

    name: str
    spelling: str
    closing: bool
    empty: bool
    gap: Gap | None
    gap_after_closing_tag: Gap | None
    authority: str | None
    source_ids: tuple[int | None, ...]
    is_text: bool


def parse_tag(text: str) -> Tag | None:
    """None if `text` is only the start of a tag."""
    if not _TAG.fullmatch(text):
        return None
    spelling = re.split(r"[\s/>]", text.lstrip("</"), maxsplit=1)[0]
    name, closing, empty = spelling.lower(), text[1] == "/", text[-2] == "/"
    pairs = _ATTRIBUTE.findall(text, len(spelling) + 1)
    attributes = {key.lower(): value[1:-1] if value[0] in "\"'" else value for key, value in pairs}
    is_text = text[-2].isspace() and not (attributes or closing or name in KNOWN_TAGS)
    source_ids = _source_ids(attributes.get("index", ""))
    gap, wider_gap = (gap_of(name, closing, empty, after_closing_tag=after) for after in (False, True))
    return Tag(name, spelling, closing, empty, gap, wider_gap, attributes.get("authority"), source_ids, is_text)


parse_short_tag = lru_cache(maxsize=4096)(parse_tag)
"""`parse_tag` with a cache, for tags up to `LONGEST_CACHED` characters."""


@lru_cache(maxsize=4096)
def is_tag_start(text: str) -> bool:
    """Whether all of a short `text` is the start of a tag, without its end."""
    return text[-1] != ">" and _TAG_OR_START.fullmatch(text) is not None


def without_half_tag(text: str) -> str:
    """`text` without the start of a known tag at its end, which a cut left and is no word of the answer."""
    before, bracket, rest = text.rpartition("<")
    starts = (f"{slash}{name} " for slash in ("", "/") for name in KNOWN_TAGS)
    is_half = bracket and rest and ">" not in rest and any(rest.startswith(s) or s.startswith(rest) for s in starts)
    return before if is_half else text


def _source_ids(index: str) -> tuple[int | None, ...]:
    ids: list[int | None] = []
    for entry in _BETWEEN_ENTRIES.split(index):
        first, *range_ends = entry.split("..")
        # In "7-1..3" the 3 is a span, not a source.
        for pair in [first, *(end for end in range_ends if "-" in end or "-" not in first)]:
            if pair.strip():
                ids.append(int(found[1]) if (found := _SOURCE_ID.match(pair)) else None)
    return tuple(dict.fromkeys(ids)) or (None,)
