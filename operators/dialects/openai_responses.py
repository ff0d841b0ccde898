"""OpenAI's Responses. A background response can be resumed, and fetched once its stream is gone."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import attrs
from yarl import URL

from ssepipe.operators.chunks import Abort, Chunk, Event
from ssepipe.operators.dialects.models.bare_json import error_frame, frame_bare_json
from ssepipe.operators.dialects.models.base import MODEL_API, LastEventEnding, opening_chunk
from ssepipe.operators.dialects.models.failures import MISSING_EVENTS, reported
from ssepipe.operators.dialects.models.fields import lookup, objects, optional, required, without
from ssepipe.operators.dialects.models.links import Links
from ssepipe.operators.dialects.models.turns import Path, note, opaque
from ssepipe.operators.dialects.models.usage import openai_usage
from ssepipe.operators.protocol.dialect import Position
from ssepipe.operators.protocol.parts import CallWriter, Parts, PartWriter, TextWriter
from ssepipe.operators.protocol.translator import Translator
from ssepipe.operators.state.identity import another_answer
from ssepipe.operators.values import json_text
from ssepipe.operators.values.info import Ids, StreamInfo
from ssepipe.operators.values.json_text import Json
from ssepipe.operators.values.request import Request, join_path

# For each kind of content: the item's type, the list in it, and the field that holds the text.
_CONTENT = {
    "output_text": ("message", "content", "text"),
    "refusal": ("message", "content", "refusal"),
    "reasoning_text": ("reasoning", "content", "text"),
    "summary_text": ("reasoning", "summary", "text"),
}
_CONTENT_EVENTS = {
    "response.output_text": "output_text",
    "response.refusal": "refusal",
    "response.reasoning_text": "reasoning_text",
    "response.reasoning": "reasoning_text",
    "response.reasoning_summary_text": "summary_text",
}
_CALL_EVENTS = {
    "response.function_call_arguments": "function_call",
    "response.custom_tool_call_input": "custom_tool_call",
}
_STREAMED_INPUT = {"function_call": "arguments", "custom_tool_call": "input", "mcp_approval_request": "arguments"}
_CLIENT_CALLS = {*_STREAMED_INPUT, "local_shell_call", "shell_call", "computer_call", "apply_patch_call"}
_INPUT_FIELDS = ("action", "actions", "operation", "arguments", "queries", "code")
_FETCHED = "response.fetched"  # our name for the body of a plain GET
_ENDS = ("completed", "incomplete", "failed", "cancelled")
_REASONS = {"max_output_tokens": "length", "content_filter": "content-filter"}


@attrs.define
class _Content:
    """An entry of an item's `content` or `summary`."""

    writer: PartWriter
    fields: Json  # all but the text
    links: Links | None


@attrs.define
class _Item:
    """An entry of the response's `output`."""

    at: Path
    fields: Json
    contents: dict[tuple[str, int], _Content] = attrs.Factory(dict)  # by kind and index
    sizes: dict[str, int] = attrs.Factory(lambda: {"content": 0, "summary": 0})
    call: CallWriter | None = None
    done: bool = False


class _Translator(Translator):
    def __init__(self) -> None:
        self._parts = Parts()
        self._items: list[_Item] = []
        self._by_key: dict[Hashable, _Item] = {}  # by `output_index` and by id
        self._highest_index = -1
        self._started = self._refused = self._failed = self._ended = False
        self._writing: PartWriter | None = None  # what the event before was a delta for
        self._place: object = None
        self._token_limit: int | None = None

    def start(self, info: StreamInfo) -> None:
        self._token_limit = lookup(dict(info.options), int, "max_output_tokens")

    def feed(self, event: Event, out: list[Chunk]) -> None:
        data = event.data if type(event.data) is dict else {}
        kind = lookup(data, str, "type") or event.type
        place = (
            kind,
            data.get("output_index"),
            data.get("item_id"),
            data.get("content_index"),
            data.get("summary_index"),
        )
        if self._writing and place == self._place:  # one more delta, which is most events
            self._writing.write(required(data, "delta", str), out)
            return
        self._place, self._writing = place, None
        subject, _, verb = kind.rpartition(".")
        if kind == "response.created":
            self._start(required(data, "response", dict), out)
        elif self._ended and kind != "error":
            return
        elif subject in _CONTENT_EVENTS or subject in _CALL_EVENTS:
            self._stream(subject, verb, data, out)
        elif subject == "response.output_item":
            fields = required(data, "item", dict)
            item = self._item(optional(data, "output_index", int), fields, out)
            if verb == "done":
                self._complete(item, fields, out)
        elif kind == "response.output_text.annotation.added":
            if links := self._content_for("output_text", data, out).links:
                links.annotate(required(data, "annotation", dict), out)
        elif subject == "response" and verb in _ENDS:
            response = required(data, "response", dict)
            self._end(response, response["status"] if response.get("status") in _ENDS[1:] else verb, out)
        elif kind == _FETCHED:
            if not self._started:
                self._start(data, out)
            self._end(data, required(data, "status", str), out)
        elif kind in ("error", "response.error") or (subject != "response" and data.get("error")):
            self._fail(data.get("error") or without(data, "type") or event.data, out)

    def _start(self, response: Json, out: list[Chunk]) -> None:
        if self._items or self._ended:
            raise another_answer("a second response is created")
        self._started = True
        out.append(opening_chunk(optional(response, "id", str), lookup(response, str, "model")))

    def _item(self, index: int | None, fields: Json, out: list[Chunk]) -> _Item:
        """Ids may change with every event, and some servers send no index."""
        item_id = optional(fields, "id", str)
        item = self._by_key.get(item_id if index is None else index)
        if item is None or item.fields.get("type") != fields.get("type"):
            index = len(self._items) if index is None else index
            if index < self._highest_index and fields.get("type") == "message":
                self._parts.mark_incomplete(MISSING_EVENTS)  # its text would be out of order
            self._highest_index = max(index, self._highest_index)
            item = self._by_key[index] = _Item(["output", len(self._items)], fields)
            self._items.append(item)
            self._open_call(item, out)
        self._by_key[item_id] = self._by_key[None] = item
        return item

    def _open_call(self, item: _Item, out: list[Chunk]) -> None:
        fields, kind = item.fields, required(item.fields, "type", str)
        by_client = kind in _CLIENT_CALLS or fields.get("execution") == "client"
        if by_client or kind.endswith("_call"):
            call_id = optional(fields, "call_id", str) or optional(fields, "id", str)
            name = optional(fields, "name", str) or kind.removesuffix("_call")
            free_text = kind == "custom_tool_call"
            item.call = self._parts.call(call_id, name, out, by_service=not by_client, free_text=free_text)

    def _stream(self, subject: str, verb: str, data: Json, out: list[Chunk]) -> None:
        part: PartWriter | None
        if kind := _CALL_EVENTS.get(subject):
            index = optional(data, "output_index", int)
            item = self._by_key.get(optional(data, "item_id", str) if index is None else index)
            part, field = item.call if item else None, _STREAMED_INPUT[kind]
        else:
            kind = _CONTENT_EVENTS[subject]
            part, field = self._content_for(kind, data, out).writer, _CONTENT[kind][2]
        if part is None:
            return  # the item's `done` event has all of the call
        if verb == "done":
            self._catch_up(part, optional(data, field, str), out)
        elif verb == "delta" and part.is_open:
            part.write(required(data, "delta", str), out)
            self._writing = part
        elif verb == "delta" and data.get("delta"):
            self._parts.mark_incomplete(MISSING_EVENTS)

    def _content_for(self, kind: str, data: Json, out: list[Chunk]) -> _Content:
        item_type, list_name, _ = _CONTENT[kind]
        item = self._item(optional(data, "output_index", int), {"type": item_type, "id": data.get("item_id")}, out)
        return self._content(item, kind, optional(data, f"{list_name}_index", int) or 0, out)

    def _content(self, item: _Item, kind: str, index: int, out: list[Chunk]) -> _Content:
        item_type, list_name, field = _CONTENT[kind]
        if (kind, index) not in item.contents:
            if item.done:
                self._parts.mark_incomplete(MISSING_EVENTS)
            fields = {"type": kind}
            metadata = note([*item.at, list_name, item.sizes[list_name]], fields, field)
            item.sizes[list_name] += 1
            if item_type == "message":
                text = self._parts.text(out, metadata)
                item.contents[kind, index] = _Content(text, fields, Links(self._parts, text))
            else:
                item.contents[kind, index] = _Content(self._parts.reasoning(out, metadata), fields, None)
            self._refused |= kind == "refusal"
        return item.contents[kind, index]

    def _catch_up(self, part: PartWriter, final: str | None, out: list[Chunk]) -> None:
        """Add what the deltas lacked of a part's final text. If they differ from it, some were lost."""
        written = part.read()
        if not final or final == written:
            return
        if part.is_open and final.startswith(written):
            part.write(final[len(written) :], out)
        elif isinstance(part, TextWriter) and final.strip() != written.strip():
            self._parts.mark_incomplete(MISSING_EVENTS)

    def _complete(self, item: _Item, fields: Json, out: list[Chunk], *, cut: bool = False) -> None:
        if item.done:
            return
        if item.call:
            self._complete_call(item, item.call, fields, cut or fields.get("status") == "incomplete", out)
        else:
            self._complete_contents(item, fields, out)
            around: Json = fields | {name: [] for name, size in item.sizes.items() if size}
            out.append(opaque(f"openai.{fields['type']}", item.at, around))
        item.done = True

    def _complete_contents(self, item: _Item, fields: Json, out: list[Chunk]) -> None:
        # Some servers number the deltas' parts across items, so parts are matched by their order.
        streamed = {kind: iter([index for each, index in item.contents if each == kind]) for kind in _CONTENT}
        for list_name in ("summary", "content") if fields["type"] in ("message", "reasoning") else ():
            for position, final in enumerate(objects(fields, list_name)):
                kind = required(final, "type", str)
                if kind not in _CONTENT or _CONTENT[kind][:2] != (fields["type"], list_name):
                    continue
                content, field = self._content(item, kind, next(streamed[kind], -1 - position), out), _CONTENT[kind][2]
                content.fields |= without(final, field, "logprobs")
                self._catch_up(content.writer, optional(final, field, str), out)
                if content.links:
                    for annotation in objects(final, "annotations"):
                        content.links.annotate(annotation, out)
        for content in item.contents.values():
            if content.links:
                content.links.flush(out)
            content.writer.end(out)

    def _complete_call(self, item: _Item, call: CallWriter, fields: Json, cut: bool, out: list[Chunk]) -> None:
        kind = fields["type"]
        if name := _STREAMED_INPUT.get(kind):
            call.metadata = note(item.at, without(fields, name), name, as_json=name == "arguments")
            if final := optional(fields, name, str):
                self._catch_up(call, final, out)
                call.replace(final)
            call.end(out, cut=cut)
            return
        given = {name: fields[name] for name in _INPUT_FIELDS if fields.get(name) is not None}
        arguments: Any = next(iter(given.values())) if [type(value) for value in given.values()] == [dict] else given
        call.metadata = note(item.at, without(fields, "result", "results", "outputs", "output"))
        if cut:
            call.end(out, cut=True)
            return
        call.end_with(arguments, out)
        if kind not in _CLIENT_CALLS and fields.get("execution") != "client":
            name = next((name for name in ("result", "results", "outputs", "output") if name in fields), None)
            call.output(fields[name] if name else None, out, note(item.at, {}, name) if name else None)
        for source in lookup(fields, list, "action", "sources") or ():
            if url := lookup(source, str, "url"):
                self._parts.source(out, url=url, title=lookup(source, str, "title"))

    def _end(self, response: Json, status: str, out: list[Chunk]) -> None:
        reason = lookup(response, str, "incomplete_details", "reason")
        if status == "completed" and self._stopped_at_limit(response):
            status, reason = "incomplete", "max_output_tokens"
        self._ended, cut = True, status != "completed"
        output = objects(response, "output")
        for index, fields in enumerate(output):
            item = self._by_key.get(optional(fields, "id", str) or index) or self._by_key.get(index)
            if item is None or item.fields["type"] != fields.get("type"):
                if len(output) <= len(self._items):  # listed in another order, under other ids
                    continue
                item = self._item(index, fields, out)
            self._complete(item, fields, out, cut=cut and fields.get("status") != "completed")
        for item in self._items:
            self._complete(item, item.fields, out, cut=cut)
        if usage := lookup(response, dict, "usage"):
            out.append(openai_usage(usage, "input_tokens", "output_tokens"))
        if status == "cancelled":
            out.append(Abort())
        elif status == "failed":
            self._fail(response.get("error"), out)
            self._parts.finish("error", out)
        elif status == "incomplete":
            self._parts.finish(_REASONS.get(reason or "", reason if reason not in (None, "", "stop") else status), out)
        else:
            self._parts.finish("content-filter" if self._refused else "stop", out)

    def _stopped_at_limit(self, response: Json) -> bool:
        """llama.cpp says `completed` even then. It sends no `incomplete_details`, which OpenAI does, as null."""
        used = lookup(response, int, "usage", "output_tokens")
        return used is not None and used == self._token_limit and "incomplete_details" not in response

    def _fail(self, error: Any, out: list[Chunk]) -> None:
        if not self._failed:  # `error` is followed by `response.failed`
            self._failed = True
            out.append(reported(error))


def _response_url(opening: Request, position: Position) -> URL | None:
    if opening.repeatable:  # attached
        return opening.url.without_query_params("stream")
    if position.ids.run_id and lookup(opening.json, bool, "background"):
        return join_path(opening.url, position.ids.run_id)
    return None


def _resume(opening: Request, position: Position) -> Request | None:
    after = {} if position.cursor is None else {"starting_after": position.cursor}
    url = _response_url(opening, position)
    return opening.get(url.update_query(stream="true", **after)) if url else None


def _fetch(opening: Request, position: Position) -> Request | None:
    url = _response_url(opening, position)
    return attrs.evolve(opening.get(url), accept="application/json") if url else None


def _frame_for(body: Any) -> bytes:
    if lookup(body, str, "object") != "response":
        return error_frame(body)
    if body.get("status") not in _ENDS:
        return b": still running\n\n"  # as a keepalive, it keeps the polling going
    return b"event: %s\ndata: %s\n\n" % (_FETCHED.encode(), json_text.dump(body))


def _ids_in(opener: Chunk) -> Ids:
    data = opener.data if isinstance(opener, Event) else None
    return Ids(run_id=lookup(data, str, "response", "id") or lookup(data, str, "id"))


OPENAI_RESPONSES = attrs.evolve(
    MODEL_API,
    name="openai-responses",
    provider="openai",
    translator=_Translator,
    resume=_resume,
    fallback=_fetch,
    resumes="cursor",
    cursor_of=lambda event: lookup(event.data, int, "sequence_number"),
    ending=LastEventEnding,
    openers=("response.created", _FETCHED),
    ids_in=_ids_in,
    preprocess=partial(frame_bare_json, frame_for=_frame_for),
    recognises=lambda sample: any(str(event.get("type")).startswith("response.") for event in sample),
)
"""OpenAI's Responses."""
