"""Reads the inline tags that PubMed and Crossref leave in titles, such as `<i>` and `<sub>`."""

import re
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import groupby
from typing import NamedTuple

_STYLES = {"i": "i", "em": "i", "italic": "i", "b": "b", "strong": "b", "bold": "b", "sub": "sub", "inf": "sub"}
_STYLES |= {"sup": "sup", "u": "", "sc": "", "scp": ""}
_TAG = re.compile(rf"(</?(?:{'|'.join(_STYLES)})>)", re.IGNORECASE)
_LOWERED = dict(zip("0123456789+-−=()", "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎", strict=True))
_RAISED = dict(zip("0123456789+-−=()dhmnrst", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾ᵈʰᵐⁿʳˢᵗ", strict=True))


class Run(NamedTuple):
    """A piece of a title in one style."""

    text: str
    styles: tuple[str, ...] = ()  # of "b", "i", "sub" and "sup"

    @property
    def plain(self) -> str:
        """The text without markup. An index or a power must not read as part of the number before it."""
        if "sup" in self.styles and any(map(str.isalnum, self.text)):
            return _shifted(self.text, _RAISED, "^")
        if "sub" in self.styles:
            return "".join(_LOWERED.get(character, character) for character in self.text)
        return _shifted(self.text, _RAISED, "") if "sup" in self.styles else self.text


def runs(title: str) -> tuple[Run, ...]:
    """Only a pair of tags is markup: in "a<b>c", all is text."""
    by_style = groupby((run for run in _pieces(title) if run.text), lambda run: run.styles)
    return tuple(Run("".join(run.text for run in same), styles) for styles, same in by_style)


def tagged(
    title: tuple[Run, ...], escape: Callable[[str], str], wrap: Callable[[str, str], str] = "<{1}>{0}</{1}>".format
) -> str:
    """The title with each run escaped, and passed to `wrap` with each of its styles."""
    return "".join(reduce(wrap, run.styles, escape(run.text)) for run in title)


def _pieces(title: str) -> Iterator[Run]:
    pieces = _TAG.split(title)  # the odd ones are tags
    opened: list[int] = []
    paired: set[int] = set()
    for index in range(1, len(pieces), 2):
        if not pieces[index].startswith("</"):
            opened.append(index)
        elif opened and pieces[opened[-1]][1:].lower() == pieces[index][2:].lower():
            paired |= {opened.pop(), index}
    depths = dict.fromkeys(sorted(_STYLES.values()), 0)
    for index, piece in enumerate(pieces):
        if index in paired:
            depths[_STYLES[piece.strip("</>").lower()]] += -1 if piece.startswith("</") else 1
        else:
            yield Run(piece, tuple(style for style, depth in depths.items() if style and depth))


def _shifted(text: str, forms: dict[str, str], sign: str) -> str:
    if all(character in forms for character in text):
        return "".join(map(forms.__getitem__, text))
    return f"{sign}({text})" if sign else text
