"""A `Result` as plain JSON values."""

import json
from collections.abc import Mapping
from typing import Any

import attrs

from ssepipe.operators.chunks import Payload

_RESULT_FIELDS = (
    *("status", "error", "text", "citations", "misses", "sources", "passages", "cards", "documents", "suggestions"),
    *("tool_calls", "usage", "finish_reason", "invented_count", "unresolved_ids", "problems"),
    *("stream_id", "thread_id", "message_id", "request_id", "run_id"),
)
_INFO_FIELDS = ("error_code", "dialect", "reconnects", "question", "labels")


def to_json(value: object) -> str:
    """JSON text for one of our values. It is all ASCII, so that no control character is left in it."""
    return json.dumps(value, default=_as_json_value)


def result_json(result: Any) -> str:
    """The JSON text of a `Result`."""
    fields = {name: getattr(result, name) for name in _RESULT_FIELDS}
    fields |= {name: getattr(result.info, name) for name in _INFO_FIELDS}
    return to_json({"type": "result", **fields, "message": result.message.to_dict()})


def _as_json_value(value: Any) -> object:
    if isinstance(value, Payload):
        return value.raw
    if attrs.has(type(value)):
        return attrs.asdict(value, recurse=False)
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)  # a user's label can be any object
