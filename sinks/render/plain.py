"""Turns streamed values of any type into text that is safe to display."""

import json
import re

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\u202d\u202e]")
_WEB_ADDRESS = re.compile(r"https?://[^\s/]", re.IGNORECASE)


def showable(text: str) -> str:
    """Replace control characters and lone surrogates one for one, so that offsets stay true."""
    return _UNPRINTABLE.sub("\ufffd", text)


def one_line(value: object) -> str:
    """Any JSON value as a line of text. None is empty."""
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return showable(" ".join(text.split()))


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def is_web_address(url: str) -> bool:
    """Only these become links."""
    return bool(_WEB_ADDRESS.match(url))
