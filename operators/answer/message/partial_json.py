"""Reads JSON that is still being written."""

import re
from typing import Any

import jiter

ABSENT: Any = object()
_LITERALS = {word[:size]: word for word in ("true", "false", "null") for size in range(1, len(word))}
_HALF_VALUE = re.compile(r"(?:(?<=\d)(?:\.|[eE][+-]?)|\b(?:" + "|".join(_LITERALS) + r"))\Z")


def parse_partial(text: str) -> Any:
    """The value so far, with open strings and containers closed, or `ABSENT` if there is none."""
    # jiter drops half a literal or number, where the AI SDK completes the one and shortens the other.
    if (half := _HALF_VALUE.search(text, max(len(text) - 4, 0))) and not _ends_inside_string(text):
        text = text[: half.start()] + _LITERALS.get(half[0], "")
    try:
        return jiter.from_json(text.encode(), partial_mode="trailing-strings", allow_inf_nan=False)
    except ValueError:
        return ABSENT


def _ends_inside_string(text: str) -> bool:
    return text.replace("\\\\", "").replace('\\"', "").count('"') % 2 == 1
