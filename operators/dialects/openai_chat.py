"""OpenAI's Chat Completions, and the many servers that are compatible with it."""

from collections.abc import Hashable
from typing import Any, Literal

import attrs
import msgspec

from ssepipe.operators.answer.citations.sources import Source
from ssepipe.operators.chunks import Chunk, Event
from ssepipe.operators.dialects.models.base import MODEL_API, opening_chunk
from ssepipe.operators.dialects.models.captures import MISSING_BEGINNING, is_mid_sentence
from ssepipe.operators.dialects.models.failures import MISSING_EVENTS, failed_with, reported
from ssepipe.operators.dialects.models.fields import lookup, mistyped, objects, optional, required, without
from ssepipe.operators.dialects.models.links import Links
from ssepipe.operators.dialects.models.turns import note
from ssepipe.operators.dialects.models.usage import openai_usage
from ssepipe.operators.protocol.delta_runs import NO_DELTA, JoiningTranslator
from ssepipe.operators.protocol.parts import CallWriter, Parts, PartWriter, TextWriter
from ssepipe.operators.state.identity import another_answer
from ssepipe.operators.values import json_text
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.json_text import Json

_REASONS = {
    **dict.fromkeys(("stop", "eos", "eos_token", "stop_sequence"), "stop"),
    **dict.fromkeys(("tool_calls", "function_call"), "tool-calls"),
    "content_filter": "content-filter",
}
_FAILURES = ("error", "insufficient_system_resource")


@attrs.define
class _Call:
    id: str | None
    fields: Json = attrs.Factory(dict)
    writer: CallWriter | None = None  # None until the name has come
    held: list[str] = attrs.Factory(list)


class _Calls:
    """Matches tool deltas with their calls. A server may leave out the index or the id, or reuse either."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._known: dict[Hashable, _Call] = {}  # by index and by id; None gives the latest
        self._count = 0
        self.unnamed = 0

    def feed(self, delta: Json, out: list[Chunk], *, legacy: bool = False) -> None:
        kind, key = ("custom", "input") if delta.get("custom") else ("function", "arguments")
        function = optional(delta, kind, dict) or {}
        name, arguments = optional(function, "name", str), function.get(key)
        text = json_text.dump(arguments).decode() if type(arguments) is dict else optional(function, key, str) or ""
        if not (name or text or delta.get("id") or delta.get("extra_content")):
            return
        call = self._find(optional(delta, "index", int), optional(delta, "id", str), name, text)
        if extra := delta.get("extra_content"):  # Gemini's thought signature
            call.fields["extra_content"] = extra
        if name and call.writer is None:
            call.writer = writer = self._parts.call(call.id, name, out, free_text=kind == "custom")
            if legacy:
                writer.metadata = note(["function_call"], {"name": name}, key, as_json=True)
            else:
                call.fields |= {"id": writer.id, "type": kind, kind: {"name": name}}
                writer.metadata = note(["tool_calls", self._count], call.fields, kind, key, as_json=kind != "custom")
            self._count += 1
            self.unnamed -= 1
            text = "".join([*call.held, text])
        if call.writer is None:
            call.held.append(text)
        elif call.writer.is_open:
            call.writer.write(text, out)
        elif text and text != call.writer.read():
            call.writer.reject("more arguments came after the call had ended", out)
            self._parts.mark_incomplete("broken-tool-input")

    def _find(self, index: int | None, call_id: str | None, name: str | None, text: str) -> _Call:
        call = self._known.get(call_id) if index is None and call_id in self._known else self._known.get(index)
        if call and call.writer and name:
            if call_id and call.id:
                is_another = call_id != call.id
            else:
                end = call.writer.length
                is_another = index is None and text[:1] == "{" and call.writer.read(max(end - 1, 0)) == "}"
            call = None if is_another else call
        if call is None:
            call = _Call(call_id)
            self.unnamed += 1
        call.id = call.id or call_id
        self._known[None] = self._known[index] = self._known[call.id] = call
        return call


class _PlainDelta(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    role: str | None = None
    refusal: None = None
    tool_calls: None = None
    function_call: None = None


class _PlainChoice(msgspec.Struct, gc=False):
    delta: _PlainDelta
    index: Literal[0] = 0
    finish_reason: None = None
    error: None = None


class _PlainChunk(msgspec.Struct, gc=False):
    """Refuses a chunk that has any other field that the translator reads."""

    choices: tuple[_PlainChoice]
    id: str | None = None
    usage: None = None
    error: None = None
    citations: None = None
    search_results: None = None
    x_groq: None = None


_read_plain = msgspec.json.Decoder(_PlainChunk).decode


class _Translator(JoiningTranslator):
    def __init__(self) -> None:
        self._parts = Parts()
        self._calls = _Calls(self._parts)
        self._id: str | None = None
        self._id_is_stable = self._id_changed = False
        self._text: TextWriter | None = None
        self._links: Links | None = None
        self._refusal: TextWriter | None = None
        self._refused = self._finished = False
        self._reasoning: PartWriter | None = None
        self._reasoning_key: Hashable = None
        self._details: dict[Hashable, tuple[int, Json]] = {}
        self._listed: Any = None
        self._numbered: list[Source] = []
        self._had_role: bool | None = None  # whether the latest delta had one

    def start(self, info: StreamInfo) -> None:
        self._is_own = info.began is True  # the response to our own question, which is one answer from its beginning

    @staticmethod
    def read_delta(payload: bytes) -> tuple[Hashable, str]:
        try:
            chunk = _read_plain(payload)
        except (ValueError, RecursionError):
            return NO_DELTA
        delta = chunk.choices[0].delta
        if thought := delta.reasoning_content or delta.reasoning:
            name = "reasoning_content" if delta.reasoning_content else "reasoning"
            return NO_DELTA if delta.content else ((chunk.id, delta.role, name), thought)
        return ((chunk.id, delta.role, "content"), delta.content) if delta.content else NO_DELTA

    @staticmethod
    def delta_data(key: Any, text: str) -> Json:
        return {"id": key[0], "choices": [{"delta": {key[2]: text, "role": key[1]} if key[1] else {key[2]: text}}]}

    def feed(self, event: Event, out: list[Chunk]) -> None:
        data = event.data
        if event.type == "error" and not (type(data) is dict and data.get("error")):
            data = {"error": data or "it gave no reason"}
        if type(data) is not dict:
            return
        choices = objects(data, "choices")
        if choices and not (self._id_is_stable and data.get("id") == self._id):
            self._identify(data, choices, out)
        if "citations" in data or "search_results" in data:
            self._list_sources(data, out)
        reason = None
        for choice in choices:
            if not optional(choice, "index", int):  # with n > 1, the first choice is the answer
                delta, reason = optional(choice, "delta", dict) or {}, optional(choice, "finish_reason", str)
                if not self._is_own and (reason or any(delta.values())):
                    self._check_role(delta, reason, data)
                self._delta(delta, out)
                if choice.get("error"):
                    out.append(reported(choice["error"]))
        groq = data.get("x_groq")
        if type(usage := data.get("usage") or (groq and lookup(groq, dict, "usage"))) is dict and usage:
            out.append(openai_usage(usage, "prompt_tokens", "completion_tokens"))
        if error := data.get("error") or (groq and lookup(groq, str, "error")):
            out.append(reported(error))
        elif data.get("object") == "error":
            out.append(reported(data))
        if reason:
            self._finish(reason, out)

    def done(self, out: list[Chunk]) -> None:
        if self._parts.any_open or self._calls.unnamed or not (self._finished or self._parts.is_empty):
            self._finish(None, out)

    def _identify(self, data: Json, choices: list[Json], out: list[Chunk]) -> None:
        """Some servers give each chunk a new id, so only a change from or to a repeated id is another answer."""
        chunk_id = lookup(data, str, "id")
        if self._id is None:
            self._id = chunk_id or ""
            out.append(opening_chunk(chunk_id or None, lookup(data, str, "model")))
        elif not chunk_id or not any(any((lookup(choice, dict, "delta") or {}).values()) for choice in choices):
            return
        elif chunk_id == self._id:
            self._id_is_stable = True
        else:
            self._id_changed |= bool(self._id) and not self._parts.is_empty
            self._id = chunk_id
        if self._id_is_stable and self._id_changed:
            raise another_answer("its id differs")

    def _check_role(self, delta: Json, reason: str | None, data: Json) -> None:
        """Most servers open an answer with a role. Some leave it out, and some repeat it with every delta or a call."""
        has_role, text = bool(delta.get("role")), lookup(delta, str, "content") or ""
        needs_role = "obfuscation" in data or is_mid_sentence(text) or not any(delta.values())  # that field is OpenAI's
        if self._had_role is None and needs_role and not has_role:
            self._parts.mark_incomplete(MISSING_BEGINNING)
        may_open = has_role and not (self._parts.is_empty or reason or delta.get("tool_calls"))
        if may_open and (not self._had_role or (self._finished and text)):
            raise another_answer("it opens a second time")
        self._had_role = has_role

    def _delta(self, delta: Json, out: list[Chunk]) -> None:
        if len(delta) == 1 and self._text and not self._reasoning and type(text := delta.get("content")) is str:
            self._text.write(text, out)  # the usual case, for speed
            return
        self._reason(delta, out)
        if type(delta.get("content")) is list:
            for piece in objects(delta, "content"):
                self._content_piece(piece, out)
        elif content := optional(delta, "content", str):
            self._open_text(out).write(content, out)
        if refusal := optional(delta, "refusal", str):
            self._end_reasoning(out)
            self._refused, self._refusal = True, self._refusal or self._parts.text(out, note([], {}, "refusal"))
            self._refusal.write(refusal, out)
        if audio := lookup(delta, str, "audio", "transcript"):
            self._open_text(out).write(audio, out)
        for annotation in objects(delta, "annotations"):
            self._links = self._links or Links(self._parts, self._open_text(out))
            self._links.annotate(annotation, out)
        for call in objects(delta, "tool_calls"):
            self._end_reasoning(out)
            self._calls.feed(call, out)
        if function := optional(delta, "function_call", dict):
            self._calls.feed({"index": 0, "function": function}, out, legacy=True)

    def _content_piece(self, piece: Json, out: list[Chunk]) -> None:
        if piece.get("type") == "text":
            self._open_text(out).write(required(piece, "text", str), out)
        elif piece.get("type") == "thinking":
            text = lookup(piece, str, "thinking")
            if text is None:
                text = "".join(optional(inner, "text", str) or "" for inner in objects(piece, "thinking"))
            self._open_reasoning("thinking", None, out).write(text, out)

    def _reason(self, delta: Json, out: list[Chunk]) -> None:
        """The fields repeat one another, so the richest one is read."""
        written = False
        for detail in objects(delta, "reasoning_details"):
            name = "summary" if "summary" in detail else "text"
            text = optional(detail, name, str) or ""
            key = (lookup(detail, str, "type"), lookup(detail, int, "index"), lookup(detail, str, "id"))
            position, fields = self._details.setdefault(key, (len(self._details), {}))
            fields |= {field: value for field, value in without(detail, name).items() if value not in (None, "")}
            part = self._open_reasoning(key, note(["reasoning_details", position], fields), out)
            if text:
                part.metadata, written = note(["reasoning_details", position], fields, name), True
                part.write(text, out)
        for name in ("reasoning_content", "reasoning", "reasoning_text"):
            if not written and (plain := lookup(delta, str, name)):
                self._open_reasoning(name, note([], {}, name), out).write(plain, out)
                return

    def _open_text(self, out: list[Chunk]) -> TextWriter:
        self._end_reasoning(out)
        if self._text is None:
            self._text, self._links = self._parts.text(out, note([], {}, "content")), None
        return self._text

    def _open_reasoning(self, key: Hashable, metadata: Json | None, out: list[Chunk]) -> PartWriter:
        if self._reasoning is None or key != self._reasoning_key:
            self._end_reasoning(out)
            self._reasoning, self._reasoning_key = self._parts.reasoning(out, metadata), key
        return self._reasoning

    def _end_reasoning(self, out: list[Chunk]) -> None:
        if self._reasoning:
            self._reasoning.end(out)
            self._reasoning = None

    def _list_sources(self, data: Json, out: list[Chunk]) -> None:
        """Perplexity repeats its numbered sources in every chunk."""
        listed = (lookup(data, list, "citations"), lookup(data, list, "search_results"))
        if not any(listed) or listed == self._listed:
            return
        self._listed = listed
        results = [(lookup(result, str, "url"), lookup(result, str, "title")) for result in listed[1] or ()]
        urls = listed[0] or [url for url, _ in results]
        if any(type(url) is not str for url in urls):
            raise mistyped("citations")
        titles = dict(results)
        self._numbered = [self._parts.source(out, url=url, title=titles.get(url)) for url in urls]
        if self._finished:
            self._cite(out)

    def _cite(self, out: list[Chunk]) -> None:
        if self._text:
            self._links = self._links or Links(self._parts, self._text)
        if self._links:
            self._links.flush(out)
            if self._numbered:
                self._links.cite_markers(self._numbered, out)

    def _finish(self, reason: str | None, out: list[Chunk]) -> None:
        self._cite(out)
        if self._calls.unnamed:
            self._parts.mark_incomplete(MISSING_EVENTS)
        if reason in _FAILURES:
            out.append(failed_with(reason))
            reason = "error"
        reason = _REASONS.get(reason or "", reason)
        self._parts.finish("content-filter" if self._refused and reason in ("stop", None) else reason, out)
        self._finished, self._text, self._refusal, self._reasoning = True, None, None, None


def _is_chunk(event: Json) -> bool:
    choices = lookup(event, list, "choices")
    return choices is not None and ("object" in event or any(lookup(c, dict, "delta") is not None for c in choices))


OPENAI_CHAT = attrs.evolve(
    MODEL_API,
    name="openai-chat",
    provider="openai",
    translator=_Translator,
    recognises=lambda sample: any(map(_is_chunk, sample)),
)
"""OpenAI's Chat Completions."""
