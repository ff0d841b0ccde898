"""Encodes chunks as events that the stock client accepts. It stops at the first field that does not fit its schema."""

from typing import Any, Literal, NotRequired, TypedDict

import msgspec

from ssepipe.operators.values import json_text
from ssepipe.operators.values.json_text import Json

DONE = b"data: [DONE]\n\n"
UNAVAILABLE = {"type": "error", "errorText": "the answer is not available"}
_Metadata = dict[str, dict[str, Any]]


class _Source(TypedDict):
    type: Literal["source"]
    sourceType: Literal["url", "document"]
    id: str
    url: NotRequired[str]
    mediaType: NotRequired[str]
    title: NotRequired[str]
    filename: NotRequired[str]
    providerMetadata: NotRequired[_Metadata]


class _Citation(TypedDict):
    source: _Source
    startIndex: NotRequired[int]
    endIndex: NotRequired[int]
    citedText: NotRequired[str]


class _Text(TypedDict):
    type: Literal["text"]
    value: str


class _RunningResult(TypedDict):
    type: Literal["tool-result"]
    toolCallId: str
    toolName: str
    output: _Text


_REQUIRED: Json = {
    **dict.fromkeys(["sourceId", "url", "mediaType", "kind", "errorText", "approvalId", "inputTextDelta", "delta"], ""),
    "approved": False,
    "parts": [],
}
_TYPES: dict[str, Any] = {
    **dict.fromkeys(["id", "title", "filename", "reason", "signature"], str),
    **dict.fromkeys(["providerExecuted", "dynamic", "preliminary", "isAutomatic", "transient"], bool),
    **{name: type(blank) for name, blank in _REQUIRED.items()},
    "providerMetadata": _Metadata,
    "toolMetadata": dict,
    "inputEncoding": Literal["json", "text"],
    "finishReason": Literal["stop", "length", "content-filter", "tool-calls", "error", "interrupted", "other"],
    "citations": list[_Citation],
    "runningToolResults": list[_RunningResult],
    "lateToolCallIds": list[str],
}


def event(chunk: Json) -> bytes:
    """The event for `chunk`. A field that is None or mistyped is left out or, if it is required, blank."""
    fields = {}
    for name, value in chunk.items():
        if name not in _TYPES or _fits(value, _TYPES[name]):
            fields[name] = value
        elif name in _REQUIRED:
            fields[name] = str(value) if type(value) is int and _TYPES[name] is str else _REQUIRED[name]
    data = json_text.dump(fields)
    if b'"__proto__":' in data or b'"prototype":' in data:
        data = json_text.dump(_without_prototypes(fields))
    return b"data: %b\n\n" % data


def _fits(value: object, kind: Any) -> bool:
    if value is None or type(value) is kind:
        return value is not None
    try:
        msgspec.convert(value, kind)
    except (msgspec.ValidationError, UnicodeError):
        return False
    return True


def _without_prototypes(value: Any, key: str = "") -> Any:
    """The client's JSON parser refuses these keys."""
    if isinstance(value, list):
        return [_without_prototypes(item) for item in value]
    if not isinstance(value, dict):
        return value
    refused = ("__proto__", "prototype") if key == "constructor" else ("__proto__",)
    return {name: _without_prototypes(inner, name) for name, inner in value.items() if name not in refused}
