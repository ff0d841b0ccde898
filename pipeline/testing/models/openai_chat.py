"""OpenAI Chat Completions, with reasoning and citations where compatible servers put them."""

from collections.abc import Iterator

from ssepipe.testing.builders import Chunk
from ssepipe.testing.reply import DONE, frame
from ssepipe.testing.turn import CACHED_TOKENS, Turn

CREATED = 1_700_000_000
_REASONS = {"tool-calls": "tool_calls", "content-filter": "content_filter"}
_ERROR_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}


def error_body(status: int, code: str | None, message: str) -> Chunk:
    kind = "server_error" if status >= 500 else code or "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code or _ERROR_CODES.get(status)}}


def frames(turn: Turn, model: str, *, with_usage: bool) -> Iterator[bytes]:
    head = {"id": turn.id, "object": "chat.completion.chunk", "created": CREATED, "model": model}

    def choice(delta: Chunk, reason: str | None = None) -> bytes:
        return frame({**head, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]})

    yield choice({"role": "assistant", "content": ""})
    yield from map(choice, _deltas(turn))
    if turn.reason == "error":
        yield frame(error_body(500, None, turn.error))
    elif turn.reason:
        yield choice({}, _REASONS.get(turn.reason, turn.reason))
        if with_usage:
            yield frame({**head, "choices": [], "usage": _usage(turn)})
        yield DONE


def _deltas(turn: Turn) -> Iterator[Chunk]:
    start = calls = 0
    for block in turn.blocks:
        if block.kind == "reasoning":
            yield from ({"reasoning_content": delta} for delta in block.deltas)
        elif block.kind == "call":
            call = {"index": calls, "id": block.id, "type": "function"}
            yield {"tool_calls": [{**call, "function": {"name": block.name, "arguments": ""}}]}
            yield from ({"tool_calls": [{"index": calls, "function": {"arguments": part}}]} for part in block.deltas)
            calls += 1
        else:
            yield from ({"content": delta} for delta in block.deltas)
            end = start + len(block.text)
            for link in block.links:
                cited = {"url": link.url, "title": link.title, "start_index": start, "end_index": end}
                yield {"annotations": [{"type": "url_citation", "url_citation": cited}]}
            start = end


def _usage(turn: Turn) -> Chunk:
    input, output = turn.usage
    return {
        "prompt_tokens": input,
        "completion_tokens": output,
        "total_tokens": input + output,
        "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "completion_tokens_details": {"reasoning_tokens": turn.reasoning_tokens},
    }
