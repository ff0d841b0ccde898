"""Anthropic's Messages."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any, Literal

import attrs
import msgspec

from ssepipe.operators.answer.citations.sources import Source
from ssepipe.operators.chunks import Chunk, Event, Usage, UsageReported
from ssepipe.operators.dialects.models.base import MODEL_API, LastEventEnding, opening_chunk
from ssepipe.operators.dialects.models.failures import MISSING_EVENTS, reported
from ssepipe.operators.dialects.models.fields import lookup, objects, optional, required, total, without
from ssepipe.operators.dialects.models.turns import Path, note, opaque
from ssepipe.operators.protocol.delta_runs import NO_DELTA, JoiningTranslator
from ssepipe.operators.protocol.parts import CallWriter, Parts, PartWriter, TextWriter
from ssepipe.operators.state.identity import another_answer
from ssepipe.operators.values.json_text import Json

_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool-calls",
    "refusal": "content-filter",
    "max_tokens": "length",
}
_STREAMED_FIELDS = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


@attrs.define
class _Block:
    at: Path
    fields: Json  # all but what the writer holds
    writer: PartWriter | None = None
    given_input: Json | None = None
    sources: list[Source] = attrs.Factory(list)
    pieces: defaultdict[str, list[str]] = attrs.Factory(lambda: defaultdict(list))  # of other fields that stream


class _PlainDelta(msgspec.Struct, gc=False):
    type: Literal["text_delta", "thinking_delta", "input_json_delta"]
    text: str = ""
    thinking: str = ""
    partial_json: str = ""


class _PlainEvent(msgspec.Struct, gc=False):
    type: Literal["content_block_delta"]
    index: int
    delta: _PlainDelta


_read_plain = msgspec.json.Decoder(_PlainEvent).decode


class _Translator(JoiningTranslator):
    def __init__(self) -> None:
        self._parts = Parts()
        self._id: str | None = None
        self._blocks: dict[int, _Block] = {}  # the open ones, by index
        self._count = 0
        self._calls: dict[str, CallWriter] = {}
        self._client_calls: list[CallWriter] = []
        self._empty_call: PartWriter | None = None
        self._usage: Json = {}
        self._finished = False

    @staticmethod
    def read_delta(payload: bytes) -> tuple[Hashable, str]:
        try:
            event = _read_plain(payload)
        except (ValueError, RecursionError):
            return NO_DELTA
        delta = event.delta
        text = getattr(delta, _STREAMED_FIELDS[delta.type])
        return ((event.index, delta.type), text) if text else NO_DELTA

    @staticmethod
    def delta_data(key: Any, text: str) -> Json:
        index, kind = key
        return {"type": "content_block_delta", "index": index, "delta": {"type": kind, _STREAMED_FIELDS[kind]: text}}

    def feed(self, event: Event, out: list[Chunk]) -> None:
        data = event.data if type(event.data) is dict else {}
        match data.get("type", event.type):
            case "content_block_delta":
                self._delta(required(data, "index", int), required(data, "delta", dict), out)
            case "content_block_start":
                self._open(required(data, "index", int), required(data, "content_block", dict), out)
            case "content_block_stop":
                self._close(required(data, "index", int), out)
            case "message_start":
                self._start(required(data, "message", dict), out)
            case "message_delta":
                self._count_tokens(data, out)
                if reason := optional(optional(data, "delta", dict) or {}, "stop_reason", str):
                    self._finish(reason, out)
            case "message_stop" if not self._finished:
                self._finish(MISSING_EVENTS, out)
            case kind if kind == "error" or data.get("error"):
                out.append(reported(data.get("error") or event.data))

    def _start(self, message: Json, out: list[Chunk]) -> None:
        message_id = optional(message, "id", str)
        if self._count or self._finished:
            raise another_answer("a second message starts")
        if message_id != self._id or message_id is None:
            out.append(opening_chunk(message_id, lookup(message, str, "model")))
        self._id = message_id
        self._count_tokens(message, out)
        for index, block in enumerate(objects(message, "content")):  # calls that code execution makes arrive here
            self._open(index, block, out)
            self._close(index, out)
        if reason := optional(message, "stop_reason", str):
            self._finish(reason, out)

    def _open(self, index: int, fields: Json, out: list[Chunk]) -> None:
        if self._finished:
            raise another_answer("more follows its end")
        if index in self._blocks:
            self._close(index, out)
        if self._empty_call:
            self._empty_call.end(out)
        kind = required(fields, "type", str)
        block = self._blocks[index] = _Block(["content", self._count], dict(fields))
        self._count += 1
        if kind in ("text", "thinking"):
            block.fields = without(fields, kind, "citations")
            open_part = self._parts.text if kind == "text" else self._parts.reasoning
            block.writer = open_part(out, note(block.at, block.fields, kind))
            block.writer.write(optional(fields, kind, str) or "", out)
            for citation in objects(fields, "citations"):
                self._cite(block, citation, out)
        elif kind.endswith("tool_use"):
            block.fields, block.given_input = without(fields, "input"), optional(fields, "input", dict)
            call_id, name = required(fields, "id", str), required(fields, "name", str)
            metadata = note(block.at, block.fields, "input")
            block.writer = call = self._parts.call(call_id, name, out, metadata, by_service=kind != "tool_use")
            self._calls[call_id] = call
            if kind == "tool_use":
                self._client_calls.append(call)

    def _delta(self, index: int, delta: Json, out: list[Chunk]) -> None:
        block, kind = self._blocks.get(index), required(delta, "type", str)
        if block is None:
            self._parts.mark_incomplete(MISSING_EVENTS)
            if kind == "text_delta":  # keep what did arrive
                self._open(index, {"type": "text", "text": delta.get("text")}, out)
        elif block.writer and kind in _STREAMED_FIELDS:
            if isinstance(block.writer, TextWriter) != (kind == "text_delta"):
                self._parts.mark_incomplete(MISSING_EVENTS)
            else:
                block.writer.write(required(delta, _STREAMED_FIELDS[kind], str), out)
        elif kind == "citations_delta":
            self._cite(block, required(delta, "citation", dict), out)
        elif kind in ("signature_delta", "compaction_delta"):
            for name, value in without(delta, "type").items():
                if type(value) is str:
                    block.pieces[name].append(value)

    def _cite(self, block: _Block, citation: Json, out: list[Chunk]) -> None:
        block.fields.setdefault("citations", []).append(citation)
        origin = optional(citation, "url", str) or lookup(citation, str, "source")
        url = origin if origin and origin.startswith(("http://", "https://")) else None
        title = lookup(citation, str, "title") or lookup(citation, str, "document_title") or (None if url else origin)
        index = optional(citation, "document_index", int)
        if not title and index is not None:
            title = f"Document {index + 1}"
        block.sources.append(self._parts.source(out, url=url, title=title, key=(origin, index)))

    def _close(self, index: int, out: list[Chunk]) -> None:
        if (block := self._blocks.pop(index, None)) is None:
            return
        block.fields |= {name: "".join(pieces) for name, pieces in block.pieces.items()}
        writer = block.writer
        if writer is None:
            self._whole_block(block, out)
        elif isinstance(writer, CallWriter) and not writer.length:
            if block.given_input:
                writer.end_with(block.given_input, out)
            else:  # only what follows tells a call without arguments from one that was stopped before them
                self._empty_call = writer
        else:
            if isinstance(writer, TextWriter):
                writer.cite(0, writer.length, block.sources, out)
            writer.end(out)

    def _whole_block(self, block: _Block, out: list[Chunk]) -> None:
        content = block.fields.get("content")
        if call := self._calls.pop(lookup(block.fields, str, "tool_use_id") or "", None):
            call.output(content, out, note(block.at, without(block.fields, "content"), "content"))
        else:
            out.append(opaque(f"anthropic.{block.fields['type']}", block.at, block.fields))
        for found in content if type(content) is list else [content]:
            if url := lookup(found, str, "url"):
                title = lookup(found, str, "title") or lookup(found, str, "content", "title")
                self._parts.source(out, url=url, title=title)

    def _count_tokens(self, fields: Json, out: list[Chunk]) -> None:
        if not (update := lookup(fields, dict, "usage")):
            return
        usage = self._usage = self._usage | {name: value for name, value in update.items() if value is not None}
        read, written = (lookup(usage, int, f"cache_{name}_input_tokens") for name in ("read", "creation"))
        counts = Usage(
            input_tokens=total(lookup(usage, int, "input_tokens"), read, written),
            output_tokens=lookup(usage, int, "output_tokens"),
            cache_read_tokens=read,
            cache_write_tokens=written,
            reasoning_tokens=lookup(usage, int, "output_tokens_details", "thinking_tokens"),
        )
        out.append(UsageReported(counts, usage))

    def _finish(self, reason: str, out: list[Chunk]) -> None:
        self._finished = True
        if _REASONS.get(reason) in ("stop", "tool-calls"):
            for index in list(self._blocks):
                self._close(index, out)
        elif reason == "pause_turn" and self._empty_call:
            self._empty_call.end(out)
        elif reason == "schema_enforcement_failed":
            for call in self._client_calls:
                call.reject("the service could not make the arguments fit the tool's schema", out)
            out.append(reported({"code": reason, "message": "the answer does not fit the schema"}))
            reason = "error"
        self._blocks.clear()
        self._parts.finish(_REASONS.get(reason, reason), out)


def _is_event(event: Json) -> bool:
    if event.get("type") == "message_start":
        return lookup(event, list, "message", "content") is not None
    return str(event.get("type")).startswith("content_block_") and "index" in event


ANTHROPIC = attrs.evolve(
    MODEL_API,
    name="anthropic",
    translator=_Translator,
    ending=LastEventEnding,
    openers=("message_start",),
    id_headers={"request_id": "request-id"},
    recognises=lambda sample: any(map(_is_event, sample)),
)
"""Anthropic's Messages."""
