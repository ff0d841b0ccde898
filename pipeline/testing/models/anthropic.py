"""Anthropic Messages."""

from collections.abc import Iterator

from ssepipe.testing.builders import Chunk
from ssepipe.testing.turn import CACHED_TOKENS, Block, Turn

_REASONS = {"stop": "end_turn", "tool-calls": "tool_use", "length": "max_tokens", "content-filter": "refusal"}
_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def error_body(status: int, code: str | None, message: str) -> Chunk:
    return {"type": "error", "error": {"type": code or _ERRORS.get(status, "api_error"), "message": message}}


def events(turn: Turn, model: str) -> Iterator[Chunk]:
    input, output = turn.usage
    usage = {"input_tokens": input - CACHED_TOKENS, "cache_read_input_tokens": CACHED_TOKENS, "output_tokens": 1}
    message = {"id": turn.id, "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage}
    yield {"type": "message_start", "message": {**message, "stop_reason": None, "stop_sequence": None}}
    yield {"type": "ping"}
    for index, block in enumerate(turn.blocks):
        opening, deltas = _content(block)
        yield {"type": "content_block_start", "index": index, "content_block": opening}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    if turn.reason == "error":
        yield error_body(500, None, turn.error)
    elif turn.reason:
        ending = {"stop_reason": _REASONS.get(turn.reason, turn.reason), "stop_sequence": None}
        yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": output}}
        yield {"type": "message_stop"}


def _content(block: Block) -> tuple[Chunk, list[Chunk]]:
    """A block's opening, and its deltas."""
    if block.kind == "call":
        opening = {"type": "tool_use", "id": block.id, "name": block.name, "input": {}}
        return opening, [{"type": "input_json_delta", "partial_json": delta} for delta in ["", *block.deltas]]
    if block.kind == "reasoning":
        thoughts = [{"type": "thinking_delta", "thinking": delta} for delta in block.deltas]
        signature = {"type": "signature_delta", "signature": "c2FtcGxl"}
        return {"type": "thinking", "thinking": "", "signature": ""}, [*thoughts, signature]
    quote = {"type": "web_search_result_location", "cited_text": "A sample passage.", "encrypted_index": "c2FtcGxl"}
    citations = [
        {"type": "citations_delta", "citation": quote | {"url": link.url, "title": link.title}} for link in block.links
    ]
    texts = [{"type": "text_delta", "text": delta} for delta in block.deltas]
    return {"type": "text", "text": "", **({"citations": []} if citations else {})}, [*citations, *texts]
