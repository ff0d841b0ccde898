"""Tells tags from text as deltas arrive.

A tag is `<name>`, `</name>` or `<name/>` with only `key=value` attributes. Everything else is text, and
text is held back only while it can still become a tag.
"""

import re
from string import ascii_letters, digits
from typing import Any, NamedTuple

from ssepipe.operators.values.errors import LimitExceeded


class Tag(NamedTuple):
    name: str
    attributes: dict[str, str]
    closing: bool
    empty: bool  # self-closing


PASSAGES = ("guideline", "drug")
KNOWN_TAGS = ("cite", "calculator", "br", *PASSAGES)

_SPACE, _WORD, _OTHER = " \t\r\n", ascii_letters + digits + "-_", None
# For each state after "<": the characters that lead on, and where to. Any other means that it was text.
_GRAMMAR: dict[str, dict[str | None, str]] = {
    "opened": {ascii_letters: "name", "/": "closer"},
    "closer": {ascii_letters: "closer name"},
    "closer name": {_WORD: "closer name", _SPACE: "last", ">": "tag"},
    "last": {_SPACE: "last", ">": "tag"},
    "name": {_WORD: "name", _SPACE: "after name", "/": "slash", ">": "tag"},
    "after name": {_SPACE: "after name", ascii_letters: "key", "/": "slash", ">": "tag"},
    "key": {_WORD + ":": "key", _SPACE: "after key", "=": "equals"},
    "after key": {_SPACE: "after key", "=": "equals"},
    "equals": {_SPACE: "equals", '"': "double", "'": "single", _WORD: "bare"},
    "double": {_OTHER: "double", '"': "after value", "\n": "text"},
    "single": {_OTHER: "single", "'": "after value", "\n": "text"},
    "bare": {_WORD + ".,": "bare", _SPACE: "after value", "/": "slash", ">": "tag"},
    "after value": {_SPACE: "after value", ascii_letters: "key", "/": "slash", ">": "tag"},
    "slash": {">": "tag"},
    "tag": {},
    "text": {},
}
_State = dict[str | None, Any]


def _link_states() -> dict[str, _State]:
    states: dict[str, _State] = {name: {} for name in _GRAMMAR}
    for name, moves in _GRAMMAR.items():
        if moves:  # the two final states stay empty, and so are false
            states[name][_OTHER] = states[moves.get(_OTHER, "text")]
        for characters, target in moves.items():
            states[name].update(dict.fromkeys(characters or (), states[target]))
    return states


_STATES = _link_states()
_OPENED, _TAG = _STATES["opened"], _STATES["tag"]
_NAME = re.compile(r"[\w-]+")
_ATTRIBUTE = re.compile(r"""([\w:-]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([\w.,-]+))""")


# Tags repeat, closing ones above all, and one that was seen before need not be read letter by letter.
_seen: dict[str, Tag] = {}
_MOST_REMEMBERED, _LONGEST_REMEMBERED = 4096, 128


def _parse(tag: str) -> Tag | None:
    if tag in _seen:
        return _seen[tag]
    name = _NAME.search(tag)
    assert name
    found = _ATTRIBUTE.findall(tag, name.end())
    attributes = {key.lower(): double or single or bare for key, double, single, bare in found}
    parsed = Tag(name[0].lower(), attributes, tag[1] == "/", tag[-2] == "/")
    if tag[-2].isspace() and not (attributes or parsed.closing or parsed.name in KNOWN_TAGS):
        return None  # "ALT<ULN >5 days" is two comparisons
    if len(_seen) >= _MOST_REMEMBERED:
        _seen.clear()
    if len(tag) <= _LONGEST_REMEMBERED:
        _seen[tag] = parsed
    return parsed


class Scanner:
    def __init__(self, limit: int) -> None:
        self.held = ""  # "<" and what followed it, while that can still become a tag
        self._state = _OPENED
        self._limit = limit

    def feed(self, text: str, found: list[str | Tag]) -> None:
        start = at = 0  # where the possible tag begins in `text`, and how far it has been read
        while True:
            if not self.held and start == at:
                start = text.find("<", at)
                if start < 0:
                    if at < len(text):
                        found.append(text[at:])
                    return
                if start > at:
                    found.append(text[at:start])
                at = text.find(">", start, start + min(_LONGEST_REMEMBERED, self._limit)) + 1
                if tag := _seen.get(text[start:at]):
                    found.append(tag)
                    start = at
                    continue
                at, self._state = start + 1, _OPENED
            state, end = self._state, len(text)
            while state and at < end:
                state = state[text[at] if text[at] in state else None]
                at += 1
            if len(self.held) + at - start > self._limit:
                self.held = ""
                raise LimitExceeded(f"a tag is longer than {self._limit:,} characters (held_markup)")
            if state:
                self.held += text[start:]
                self._state = state
                return
            if state is _TAG and (tag := _parse(self.held + text[start:at])):
                found.append(tag)
            else:  # only its "<" is surely text: another tag may begin inside
                found.append("<")
                text, at = (self.held[1:] + text, 0) if self.held else (text, start + 1)
            self.held, start = "", at

    def give_up(self) -> list[str | Tag]:
        """Release what is held as text, apart from any whole tags inside it."""
        found: list[str | Tag] = []
        while self.held:
            rest, self.held = self.held[1:], ""
            found.append("<")
            self.feed(rest, found)
        return found
