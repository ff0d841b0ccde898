"""Reads the fields that decide an answer. A mistyped one is an error, and is never coerced."""

from typing import Any, TypeVar

from ssepipe.operators.values.errors import ProtocolError
from ssepipe.operators.values.json_text import Json

T = TypeVar("T")


def optional(fields: Json, name: str, kind: type[T]) -> T | None:
    """The field, or None if it is absent or null."""
    value = fields.get(name)
    if value is None or type(value) is kind:
        return value
    raise mistyped(name)


def required(fields: Json, name: str, kind: type[T]) -> T:
    """The field, which must be there."""
    value = fields.get(name)
    if type(value) is not kind:
        raise mistyped(name)
    return value


def objects(fields: Json, name: str) -> list[Json]:
    """A list of objects, which is empty if the field is absent or null."""
    items = optional(fields, name, list) or []
    for item in items:
        if type(item) is not dict:
            raise mistyped(name)
    return items


def mistyped(name: str) -> ProtocolError:
    return ProtocolError(f"'{name}' is missing or mistyped")


def lookup(value: Any, kind: type[T], *path: str) -> T | None:
    """A nested field that does not decide the answer, or None if it is absent or mistyped."""
    for name in path:
        value = value.get(name) if type(value) is dict else None
    return value if type(value) is kind else None


def total(*counts: int | None) -> int | None:
    """The sum of the counts that were reported, or None if none was."""
    reported = [count for count in counts if count is not None]
    return sum(reported) if reported else None


def without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}
