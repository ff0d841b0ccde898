"""Removes what Vera promises not to send, such as its model's unreviewed reasoning."""

import copy

from ssepipe.operators.chunks import Chunk, Restarted, TextDelta, ToolInputAvailable, ToolOutputAvailable
from ssepipe.operators.core.stage import Operator, Stage, lift
from ssepipe.operators.dialects.vera.chunks import PRIVATE_TYPES, Tool, Withheld, tool_named_by
from ssepipe.operators.values import json_text

_TOOL_CHUNKS = (ToolInputAvailable, ToolOutputAvailable)
_PRIVATE_TOOLS = (Tool.RETRIEVE, Tool.DRUG)
_PRIVATE_FIELD = "providerMetadata"


class _Withholder(Stage[Chunk, Chunk]):
    def __init__(self) -> None:
        self._reported: set[str] = set()
        self._private_calls: set[str] = set()

    def feed(self, chunks: list[Chunk], out: list[Chunk]) -> None:
        for chunk in chunks:
            if type(chunk) is TextDelta and chunk.provider_metadata is None:
                out.append(chunk)
            else:
                self._screen(chunk, out)

    def _screen(self, chunk: Chunk, out: list[Chunk]) -> None:
        if type(chunk) is Restarted:
            self._reported.clear()
            self._private_calls.clear()
        elif type(chunk) is ToolInputAvailable and chunk.tool_name in _PRIVATE_TOOLS:
            self._private_calls.add(chunk.tool_call_id)

        if chunk.type in PRIVATE_TYPES:
            self._report(chunk.type, chunk, out)
        elif isinstance(chunk, _TOOL_CHUNKS) and self._is_private(chunk.tool_call_id):
            self._report(f"{chunk.type} of a lookup tool", chunk, out)
        elif _PRIVATE_FIELD.encode() in chunk.to_json() and _PRIVATE_FIELD in chunk.raw:
            self._report(_PRIVATE_FIELD, chunk, out)
            out.append(_without_private_field(chunk))
        else:
            out.append(chunk)

    def _is_private(self, call_id: str) -> bool:
        return call_id in self._private_calls or tool_named_by(call_id) in _PRIVATE_TOOLS

    def _report(self, kind: str, chunk: Chunk, out: list[Chunk]) -> None:
        if kind not in self._reported:
            self._reported.add(kind)
            out.append(Withheld(kind, origin=chunk.origin))


def _without_private_field(chunk: Chunk) -> Chunk:
    stripped = copy.copy(chunk)  # the chunk log keeps the original
    stripped.payload = json_text.dump({name: value for name, value in chunk.raw.items() if name != _PRIVATE_FIELD})
    if hasattr(stripped, "provider_metadata"):
        stripped.provider_metadata = None
    return stripped


def withhold() -> Operator[Chunk, Chunk]:
    """Drop the frames and fields that Vera should have filtered out, and emit `Withheld` in their place."""
    return lift(_Withholder)
