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


def count_values(text: bytes) -> int:
    """About how many values JSON text holds, without parsing it. Punctuation inside strings counts too."""
    return text.count(b",") + text.count(b"[") + text.count(b"{")


def holds_more_than(text: bytes, values: int) -> bool:
    if len(text) <= 2 * values or count_values(text) <= values:  # each takes two bytes at least
        return False
    # In slices, since a list of all the strings could itself take too much memory.
    text, count, in_string = text.replace(b"\\\\", b"").replace(b'\\"', b""), 0, False
    for at in range(0, len(text), 2**16):
        pieces = text[at : at + 2**16].split(b'"')
        count += count_values(b"".join(pieces[in_string::2]))
        in_string ^= len(pieces) % 2 == 0
    return count > values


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
