"""Results and chunks as JSON. It is all ASCII, so that no control character is left in it."""

import json
from collections.abc import Mapping
from typing import Any

import attrs

from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks import Chunk, Payload, Withdrawal
from ssepipe.sinks import Batch, Sink

_RESULT_FIELDS = (
    *("status", "error", "text", "citations", "sources", "passages", "cards", "documents", "suggestions"),
    *("tool_calls", "usage", "finish_reason", "invented_count", "unresolved_ids", "problems"),
    *("stream_id", "thread_id", "message_id", "request_id", "run_id"),
)


def to_json(value: object) -> str:
    return json.dumps(value, default=_as_json_value)


def result_line(result: Result) -> str:
    info = result.info
    fields = {name: getattr(result, name) for name in _RESULT_FIELDS}
    fields |= {name: getattr(info, name) for name in ("error_code", "dialect", "reconnects", "question", "labels")}
    return to_json({"type": "result", **fields, "message": result.message.to_dict()}) + "\n"


class ChunkLines(Sink):
    name = "stdout"
    wants = "answer"
    linger = 0

    async def write(self, batch: Batch[Chunk]) -> None:
        print("".join(to_json(_chunk_fields(chunk)) + "\n" for chunk in batch), end="", flush=True)


def _chunk_fields(chunk: Chunk) -> dict[str, Any]:
    fields = chunk.raw
    if chunk.cursor is not None:
        fields["cursor"] = chunk.cursor
    if isinstance(chunk, Withdrawal):
        fields["withdrawal"] = True
    return fields


def _as_json_value(value: Any) -> object:
    if isinstance(value, Payload):
        return value.raw
    return dict(value) if isinstance(value, Mapping) else attrs.asdict(value, recurse=False)
