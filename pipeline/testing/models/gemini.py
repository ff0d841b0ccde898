"""Gemini's `streamGenerateContent`."""

import json
from collections.abc import Iterator

from ssepipe.testing.builders import Chunk
from ssepipe.testing.reply import to_json
from ssepipe.testing.turn import CACHED_TOKENS, Link, Turn

_REASONS = {"stop": "STOP", "tool-calls": "STOP", "length": "MAX_TOKENS", "content-filter": "SAFETY"}
_ERRORS = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


def error_body(status: int, code: str | None, message: str) -> Chunk:
    return {"error": {"code": status, "message": message, "status": code or _ERRORS.get(status, "INTERNAL")}}


def frames(turn: Turn, model: str) -> Iterator[bytes]:
    input, output = turn.usage

    def chunk(part: Chunk, usage: Chunk, **ending: object) -> bytes:
        candidate = {"content": {"parts": [part], "role": "model"}, "index": 0, **ending}
        body = {"candidates": [candidate], "usageMetadata": usage, "modelVersion": model, "responseId": turn.id}
        return b"data: %s\r\n\r\n" % to_json(body)

    so_far = {"promptTokenCount": input, "cachedContentTokenCount": CACHED_TOKENS, "totalTokenCount": input}
    for block in turn.blocks:
        if block.kind == "call":
            call = {"name": block.name, "args": json.loads(block.text)}
            yield chunk({"functionCall": call, "thoughtSignature": "c2FtcGxl"}, so_far)
        else:
            thought = {"thought": True} if block.kind == "reasoning" else {}
            yield from (chunk({"text": delta, **thought}, so_far) for delta in block.deltas)
    if turn.reason == "error":  # bare JSON, outside the event grammar
        yield json.dumps(error_body(500, None, turn.error), indent=2).encode() + b"\n"
    elif turn.reason:
        usage = so_far | {
            "candidatesTokenCount": output - turn.reasoning_tokens,
            "thoughtsTokenCount": turn.reasoning_tokens,
            "totalTokenCount": input + output,
        }
        yield chunk({"text": ""}, usage, finishReason=_REASONS.get(turn.reason, turn.reason), **_grounding(turn))


def _grounding(turn: Turn) -> Chunk:
    numbers: dict[Link, int] = {}
    supports, start = [], 0
    for block in turn.of_kind("text"):
        end = start + len(block.text.encode())  # offsets count UTF-8 bytes, and a start of 0 is left out
        if block.links:
            segment = {**({"startIndex": start} if start else {}), "endIndex": end, "text": block.text}
            indices = [numbers.setdefault(link, len(numbers)) for link in block.links]
            supports.append({"segment": segment, "groundingChunkIndices": indices})
        start = end
    pages = [{"web": {"uri": link.url, "title": link.title}} for link in numbers]
    return {"groundingMetadata": {"groundingChunks": pages, "groundingSupports": supports}} if supports else {}
