"""Chunks keep the JSON that they came as. This finds those that an operator has changed since."""

from typing import Any

from ssepipe.operators.chunks.base import Chunk, Payload, wire_fields, wire_name
from ssepipe.operators.chunks.structuring import build
from ssepipe.operators.values import json_text


def refreshed(chunk: Chunk) -> Chunk:
    """`chunk`, or if its fields no longer agree with its JSON, a copy whose JSON has their values."""
    if not chunk.payload or (now := _as_json(chunk, sent := chunk.raw)) == sent:
        return chunk
    copy = build(type(chunk), now)
    copy.payload, copy.cursor, copy.origin = json_text.dump(now), chunk.cursor, chunk.origin
    return copy


def _as_json(value: Chunk | Payload, sent: dict[str, Any]) -> dict[str, Any]:
    fields = {wire_name(field.name): getattr(value, field.name) for field in wire_fields(type(value))}
    return sent | {name: _plain(inner) for name, inner in fields.items() if inner or name in sent}


def _plain(value: object) -> object:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return _as_json(value, value.raw) if isinstance(value, Payload) else value
