"""OpenAI Responses: the events of a response, and the response as an object."""

from collections.abc import Generator, Iterator
from itertools import groupby

import attrs

from ssepipe.testing.builders import Chunk
from ssepipe.testing.models.openai_chat import CREATED, error_body
from ssepipe.testing.turn import CACHED_TOKENS, Block, Turn

Events = Generator[Chunk, None, Chunk]  # yields an item's events, and returns the finished item
_STATUSES = {"stop": "completed", "tool-calls": "completed", "error": "failed"}
_INCOMPLETE = {"length": "max_output_tokens", "content-filter": "content_filter"}


def events(turn: Turn, model: str, *, background: bool) -> list[Chunk]:
    return [{**event, "sequence_number": at} for at, event in enumerate(_events(turn, model, background))]


def _events(turn: Turn, model: str, background: bool) -> Iterator[Chunk]:
    response: Chunk = {
        "id": turn.id,
        "object": "response",
        "created_at": CREATED,
        "model": model,
        "status": "in_progress",
        "background": background,
        "error": None,
        "incomplete_details": None,
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": None,
    }
    first = response | {"status": "queued"} if background else response
    yield {"type": "response.created", "response": first}
    if background:
        yield {"type": "response.queued", "response": first}
    yield {"type": "response.in_progress", "response": response}

    output: list[Chunk] = []
    for kind, run in groupby(turn.blocks, lambda block: block.kind):
        for blocks in [list(run)] if kind == "text" else [[block] for block in run]:
            place = _Place(f"{turn.id.removeprefix('resp_')}_{len(output)}", len(output))
            write = {"text": _message, "reasoning": _reasoning, "call": _call}[kind]
            output.append((yield from write(place, blocks)))
            yield {"type": "response.output_item.done", "output_index": place.index, "item": output[-1]}

    if turn.reason:
        status = _STATUSES.get(turn.reason, "incomplete")
        last = response | {"status": status, "output": output, "usage": _usage(turn)}
        if status == "failed":
            yield {"type": "error", **error_body(500, "server_error", turn.error)}
            last["error"] = {"code": "server_error", "message": turn.error}
        elif status == "incomplete":
            last["incomplete_details"] = {"reason": _INCOMPLETE.get(turn.reason, turn.reason)}
        yield {"type": f"response.{status}", "response": last}


@attrs.frozen
class _Place:
    """Where an item stands in the output."""

    id: str
    index: int

    def added(self, item: Chunk) -> Chunk:
        return {"type": "response.output_item.added", "output_index": self.index, "item": item}

    def event(self, name: str, item: Chunk, /, **fields: object) -> Chunk:
        return {"type": f"response.{name}", "item_id": item["id"], "output_index": self.index, **fields}


def _message(place: _Place, blocks: list[Block]) -> Events:
    item = {"id": f"msg_{place.id}", "type": "message", "role": "assistant", "status": "in_progress", "content": []}
    empty = {"type": "output_text", "text": "", "annotations": [], "logprobs": []}
    yield place.added(item)
    yield place.event("content_part.added", item, content_index=0, part=empty)
    text = ""
    notes: list[Chunk] = []
    for block in blocks:
        for delta in block.deltas:
            yield place.event("output_text.delta", item, content_index=0, delta=delta, logprobs=[])
        text += block.text
        for link in block.links:  # the span is the link, not the claim
            yield place.event("output_text.delta", item, content_index=0, delta=f" {link.markdown}", logprobs=[])
            text += f" {link.markdown}"
            span = {"start_index": len(text) - len(link.markdown), "end_index": len(text)}
            note = {"type": "url_citation", "url": link.url, "title": link.title, **span}
            yield place.event(
                "output_text.annotation.added", item, content_index=0, annotation_index=len(notes), annotation=note
            )
            notes.append(note)
    part = {**empty, "text": text, "annotations": notes}
    yield place.event("output_text.done", item, content_index=0, text=text, logprobs=[])
    yield place.event("content_part.done", item, content_index=0, part=part)
    return {**item, "status": "completed", "content": [part]}


def _reasoning(place: _Place, blocks: list[Block]) -> Events:
    (block,) = blocks
    item = {"id": f"rs_{place.id}", "type": "reasoning", "summary": []}
    part = {"type": "summary_text", "text": block.text}
    yield place.added(item)
    yield place.event("reasoning_summary_part.added", item, summary_index=0, part=part | {"text": ""})
    for delta in block.deltas:
        yield place.event("reasoning_summary_text.delta", item, summary_index=0, delta=delta)
    yield place.event("reasoning_summary_text.done", item, summary_index=0, text=block.text)
    yield place.event("reasoning_summary_part.done", item, summary_index=0, part=part)
    return {**item, "summary": [part]}


def _call(place: _Place, blocks: list[Block]) -> Events:
    (block,) = blocks
    item = {"id": f"fc_{place.id}", "type": "function_call", "call_id": block.id, "name": block.name}
    yield place.added(item | {"status": "in_progress", "arguments": ""})
    for delta in block.deltas:
        yield place.event("function_call_arguments.delta", item, delta=delta)
    yield place.event("function_call_arguments.done", item, name=block.name, arguments=block.text)
    return item | {"status": "completed", "arguments": block.text}


def _usage(turn: Turn) -> Chunk:
    input, output = turn.usage
    return {
        "input_tokens": input,
        "input_tokens_details": {"cached_tokens": CACHED_TOKENS, "cache_write_tokens": 0},
        "output_tokens": output,
        "output_tokens_details": {"reasoning_tokens": turn.reasoning_tokens},
        "total_tokens": input + output,
    }
