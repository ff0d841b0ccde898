"""JSON in and out. msgspec does the work, except for lone surrogates, which only the standard library takes."""

import json
from typing import Any, NoReturn

import msgspec

Json = dict[str, Any]

parse_strictly = msgspec.json.Decoder().decode


def parse(text: bytes) -> Any:
    """Raises ValueError, or RecursionError for very deep nesting."""
    try:
        return parse_strictly(text)
    except ValueError:
        return json.loads(text.decode("utf-8", "replace"), parse_constant=_refuse)


def dump(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return json.dumps(value, separators=(",", ":")).encode()


def whole_characters(text: str) -> str:
    """Join surrogate pairs, and replace halves that have no partner with U+FFFD."""
    try:
        text.isascii() or text.encode("utf-16-le")  # quicker than UTF-8, and refuses the same
    except UnicodeEncodeError:
        return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return text


def is_deeper_than(value: object, depth: int) -> bool:
    level = [value]
    for _ in range(depth + 1):
        containers = [item for item in level if type(item) is dict or type(item) is list]
        if not containers:
            return False
        level = []
        for container in containers:
            level += container.values() if type(container) is dict else container
    return True


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")
