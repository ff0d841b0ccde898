"""The types of columns, and how any value becomes one that every destination can hold.

A cell is None, str, int, float or bool, so a row can go to a driver or a JSON encoder as it is.
"""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

import msgspec

from ssepipe.operators.values import json_text

LARGEST_INTEGER = 2**63 - 1


class Type(StrEnum):
    TEXT = "text"
    INTEGER = "integer"  # of 64 bits
    FLOAT = "float"
    BOOLEAN = "boolean"
    TIMESTAMP = "timestamp"  # the cell is ISO 8601 text: UTC, with microseconds
    JSON = "json"  # the cell is JSON text, which may hold escapes that a store's binary JSON type refuses


def storable(text: str) -> str:
    """U+FFFD stands in for each NUL and lone surrogate. It is one character too, so offsets still hold."""
    return (text if text.isascii() else json_text.whole_characters(text)).replace("\0", "\ufffd")


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def cell(kind: Type, value: object) -> Any:
    """None if the value does not fit the type: nothing is coerced, and the log has the original."""
    return None if value is None else TO_CELL[kind](value)


def _text(value: object) -> str | None:
    return storable(str(value)) if isinstance(value, str) else None


def _integer(value: object) -> int | None:
    return value if type(value) is int and abs(value) <= LARGEST_INTEGER else None


def _float(value: object) -> float | None:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return None if (whole := _integer(value)) is None else float(whole)


def _instant(value: float | datetime) -> str | None:
    try:
        return timestamp(value.timestamp() if isinstance(value, datetime) else value)
    except (ValueError, OverflowError, OSError, TypeError):  # a service's clock can say anything
        return None


def _json(value: object) -> str:
    try:
        return json_text.dump(value).decode()
    except TypeError:  # a user's label can be any object
        return json_text.dump(msgspec.to_builtins(value, enc_hook=_plain, str_keys=True)).decode()


def _plain(value: object) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)


TO_CELL: dict[Type, Callable[[Any], object]] = {
    Type.TEXT: _text,
    Type.INTEGER: _integer,
    Type.FLOAT: _float,
    Type.BOOLEAN: lambda value: value if isinstance(value, bool) else None,
    Type.TIMESTAMP: _instant,
    Type.JSON: _json,
}
