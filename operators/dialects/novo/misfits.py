"""Clears a chunk's mistyped fields, so that code which reads it can rely on the declared types."""

import copy
from typing import TypeVar

from ssepipe.operators.chunks import Chunk, DataChunk, Payload
from ssepipe.operators.chunks.base import wire_fields, wire_name

C = TypeVar("C", bound=Chunk)
W = TypeVar("W", bound=Chunk | Payload)


def well_typed(chunk: C) -> C | None:
    """The chunk with None in its mistyped fields, or None if its `data` is one. Each `raw` stays as sent."""
    if not chunk.mistyped or not isinstance(chunk, DataChunk):
        return chunk
    return None if "data" in chunk.mistyped else _blanked(chunk, {path.removesuffix("[]") for path in chunk.mistyped})


def _blanked(value: W, mistyped: set[str], prefix: str = "") -> W:
    value = copy.copy(value)
    for field in wire_fields(type(value)):
        path, inner = prefix + wire_name(field.name), getattr(value, field.name)
        if path in mistyped:
            setattr(value, field.name, None)
        elif isinstance(inner, Payload):
            setattr(value, field.name, _blanked(inner, mistyped, f"{path}."))
    return value
