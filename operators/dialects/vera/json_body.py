"""Turns the one JSON body of `stream: false` into the events that a stream would have carried."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from ssepipe.operators.answer.message.partial_json import parse_partial
from ssepipe.operators.chunks.base import typed
from ssepipe.operators.core.notices import Notice, Responded
from ssepipe.operators.core.stage import Operator, Stage, lift
from ssepipe.operators.dialects.vera.chunks import DOCUMENT_TOOLS, tool_named_by
from ssepipe.operators.values import json_text
from ssepipe.operators.values.errors import Dropped, LimitExceeded, ProtocolError
from ssepipe.operators.values.json_text import Json
from ssepipe.operators.values.limits import LIMITS, Limits

JSON = "application/json"
THREAD_HEADER = "x-thread-id"
_TOOL_NAME_KEYS = ("toolName", "tool_name", "tool", "name")


class _Converter(Stage[bytes, bytes]):
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._headers: Mapping[str, str] = {}
        self._body: bytearray | None = None  # None for an event stream, which is what a resume gets

    def hear(self, notice: Notice, out: list[bytes]) -> None:
        if isinstance(notice, Responded) and notice.accepted:
            self._response = notice
            self._headers = {name.lower(): value for name, value in notice.headers.items()}
            self._body = bytearray() if self._headers.get("content-type", "").lower().startswith(JSON) else None

    def feed(self, reads: list[bytes], out: list[bytes]) -> None:
        if self._body is None:
            out += reads
            return
        self._body += b"".join(reads)
        if len(self._body) > (limit := self._limits.frame_size):
            raise LimitExceeded(f"the JSON body is larger than the limit of {limit:,} bytes (frame_size)")

    def end(self, error: Exception | None, out: list[bytes]) -> Exception | None:
        if self._body is None or not isinstance(error, Dropped | None):
            return error
        if json_text.holds_more_than(bytes(self._body), most := self._limits.json_values):
            raise LimitExceeded(f"the JSON body holds more than {most:,} values (json_values)")
        try:
            body = self._checked(json_text.parse(bytes(self._body)))
        except RecursionError:
            raise self._too_deep() from None
        except ValueError:
            return self._salvage(self._body.decode("utf-8", "ignore"), error, out)
        self._start(body, out)
        out += [*map(_event, _chunks(body)), b"data: [DONE]\n\n"]
        return None

    def _start(self, body: Json, out: list[bytes]) -> None:
        if (thread_id := typed(body.get("thread_id"), str)) and THREAD_HEADER not in self._headers:
            self.announce(attrs.evolve(self._response, headers={**self._headers, THREAD_HEADER: thread_id}), out)
        if "message_id" in body:
            out.append(_event({"type": "start", "messageId": body["message_id"]}))

    def _checked(self, body: Any) -> Json:
        if json_text.is_deeper_than(body, self._limits.json_depth):
            raise self._too_deep()
        match body:
            case {"tool_outputs": outputs} if not isinstance(outputs, list | None):
                raise ProtocolError("the JSON body has a mistyped 'tool_outputs'")
            case {"answer": str()}:
                return dict(body)
            case {"tool_outputs": [_, *_]} if body.get("answer") is None:
                return dict(body)
        raise ProtocolError("the JSON body has a missing or mistyped 'answer'")

    def _salvage(self, text: str, error: Exception | None, out: list[bytes]) -> Exception:
        """Of a cut body the text and the whole ids are kept. Half of an id or a source would be a wrong one."""
        begun = typed(parse_partial(text), dict)
        if begun is None and text.strip():
            return error or ProtocolError("the body is not valid JSON")
        begun = begun or {}
        self._start(dict(list(begun.items())[:-1]), out)
        if answer := typed(begun.get("answer"), str):
            out += map(_event, _text(answer)[:-1])
        return error or Dropped("the JSON body broke off")

    def _too_deep(self) -> LimitExceeded:
        return LimitExceeded(f"the JSON body is nested deeper than {self._limits.json_depth} levels (json_depth)")


def _event(chunk: Json) -> bytes:
    return b"data: %s\n\n" % json_text.dump(chunk)


def _chunks(body: Json) -> Iterator[Json]:
    yield {"type": "start-step"}
    if body.get("references"):
        yield {"type": "data-sources", "id": "sources-1", "data": {"sources": body["references"]}}
    calls: Counter[str] = Counter()
    for entry in body.get("tool_outputs") or ():
        yield from _tool_call(typed(entry, dict) or {"output": entry}, calls)
    if body.get("answer"):
        yield from _text(body["answer"])
    yield {"type": "finish-step"}
    if body.get("suggestions"):
        yield {"type": "data-suggestions", "data": body["suggestions"]}
    yield {"type": "finish"}


def _text(answer: str) -> list[Json]:
    return [
        {"type": "text-start", "id": "text-1"},
        {"type": "text-delta", "id": "text-1", "delta": answer},
        {"type": "text-end", "id": "text-1"},
    ]


def _tool_call(entry: Json, calls: Counter[str]) -> Iterator[Json]:
    """The shape of an entry is unspecified, so this reads the likely ones and loses nothing of any other."""
    call_id = typed(entry.get("toolCallId"), str) or ""
    names = (typed(entry.get(key), str) for key in _TOOL_NAME_KEYS)
    name = next(filter(None, names), tool_named_by(call_id) or "unknown")
    calls[name] += 1
    call = {"toolCallId": call_id or f"{name}-{calls[name]}"}
    rest = {key: value for key, value in entry.items() if key not in (*_TOOL_NAME_KEYS, "toolCallId", "input")}
    given, output = entry.get("input") or {}, entry.get("output", rest or None)
    if name in DOCUMENT_TOOLS and not given:
        given, output = output, None
    yield {"type": "tool-input-available", **call, "toolName": name, "input": given}
    if output is not None:
        yield {"type": "tool-output-available", **call, "output": output}


def json_body_as_events(*, limits: Limits = LIMITS) -> Operator[bytes, bytes]:
    """Rewrite a JSON response as an event stream. One that already is an event stream passes unchanged."""
    return lift(lambda: _Converter(limits))
