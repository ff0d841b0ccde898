"""Redacts the fields of a chunk that comes whole, and what is known of its stream."""

import copy
import re
from collections.abc import Container
from functools import cache
from typing import Any

import attrs

from ssepipe.operators.answer.citations.sources import Source
from ssepipe.operators.answer.redaction.rule import Rule
from ssepipe.operators.chunks import Chunk, Data, Payload, TextEnd, Withdrawal
from ssepipe.operators.chunks.base import wire_fields, wire_name
from ssepipe.operators.chunks.changes import refreshed
from ssepipe.operators.chunks.structuring import build
from ssepipe.operators.values import json_text
from ssepipe.operators.values.info import StreamInfo

# Declared fields that hold the answer together. The same names inside a tool's or a server's own data are redacted.
_STRUCTURAL = re.compile(r"(?:.*_)?(?:ids?|refs?|at|type|kind|status|finish_reason)|tool_name|input_encoding")
_STRUCTURAL_IN_MESSAGE = ("type", "id", "state", "toolCallId", "toolName")


class FieldRedactor:
    """For one subscription, since it remembers the ids that it has renamed."""

    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self._renamed: dict[str, str] = {}
        self._withdrawn: set[str] = set()  # the ids that the chunk in hand names

    def chunk(self, chunk: Chunk, *, keep: Container[str] = ()) -> Chunk:
        """A redacted copy. The fields named in `keep` are left as they are."""
        chunk = refreshed(chunk)
        sent = chunk.raw
        self._withdrawn = {part_id for _, part_id in chunk.superseded()} if isinstance(chunk, Withdrawal) else set()
        if (fields := self._object(chunk, sent, keep)) == sent:
            return copy.copy(chunk)
        new = build(type(chunk), fields)
        new.payload, new.cursor, new.origin = json_text.dump(fields), chunk.cursor, chunk.origin
        return new

    def info(self, info: StreamInfo) -> StreamInfo:
        """The info without matches. Its key and labels are the user's own, and stay."""
        value = self._rule.value
        return attrs.evolve(
            info,
            question=value(info.question),
            options=value(dict(info.options)),
            sources=tuple(self._object(Source.from_wire(source), source) for source in info.sources),
            message=info.message and self._message(info.message),
            error=value(info.error),
            error_code=value(info.error_code),
        )

    def _object(self, typed: Chunk | Payload, sent: dict[str, Any], keep: Container[str] = ()) -> dict[str, Any]:
        declared = _declared(typed.__class__)  # type: ignore[arg-type]
        known = {key: self._field(typed, declared[key], sent[key], keep) for key in sent if key in declared}
        kept = {"type": sent["type"]} if "type" in sent and isinstance(typed, Chunk | Source) else {}
        for key, ids in sent.items() if self._withdrawn else ():  # a changed id would withdraw nothing
            if isinstance(ids, list) and all(isinstance(id, str) and id in self._withdrawn for id in ids):
                kept[key] = [self._renamed.get(id, id) for id in ids]
        extra = {key: sent[key] for key in sent if key not in declared and key not in kept}
        return {**kept, **known, **self._rule.value(extra)}

    def _field(self, owner: Chunk | Payload, field: "attrs.Attribute[Any]", sent: Any, keep: Container[str]) -> Any:
        name, value = field.name, getattr(owner, field.name)
        if name in keep or (type(sent) in (int, float) and field.type is not Any and not _is_mistyped(owner, field)):
            return sent
        # These two are whatever the server's author chose, such as an address or a record's number.
        if isinstance(sent, str) and (name == "source_id" or (name == "id" and isinstance(owner, Data))):
            return self._rename(sent)
        if name == "citations" and isinstance(owner, TextEnd) and isinstance(sent, list):
            return [self._citation(citation) for citation in sent]
        if _STRUCTURAL.fullmatch(name) and isinstance(sent, str | list):
            return sent if isinstance(sent, str) else [self._renamed.get(str(id), id) for id in sent]
        return self._nested(value, sent)

    def _rename(self, name: str) -> str:
        if name not in self._renamed and (new := self._rule.text(name)) != name:
            self._renamed[name] = f"{new} {len(self._renamed) + 1}"
        return self._renamed.get(name, name)

    def _citation(self, sent: Any) -> Any:
        """Its offsets stay numbers, and its source stays distinct from the others."""
        redacted = self._rule.value(sent)
        match sent, redacted:
            case {"source": {"id": str(source_id)}}, {"source": dict(source)}:
                source["id"] = self._rename(source_id)
                redacted |= {name: sent[name] for name in ("startIndex", "endIndex") if type(sent.get(name)) is int}
        return redacted

    def _nested(self, value: Any, sent: Any) -> Any:
        if isinstance(value, Payload):
            return self._object(value, sent)
        if isinstance(value, list) and isinstance(sent, list):
            return list(map(self._nested, value, sent))
        return self._rule.value(sent)

    def _message(self, message: dict[str, Any]) -> dict[str, Any]:
        def redacted(fields: dict[str, Any], kept: Container[str]) -> dict[str, Any]:
            return {key: value if key in kept else self._rule.value(value) for key, value in fields.items()}

        parts = [redacted(part, _STRUCTURAL_IN_MESSAGE) for part in message["parts"]]
        return redacted(message | {"parts": parts}, ("id", "role", "parts"))


@cache
def _declared(cls: type) -> "dict[str, attrs.Attribute[Any]]":
    return {wire_name(field.name): field for field in wire_fields(cls)}


def _is_mistyped(owner: Chunk | Payload, field: "attrs.Attribute[Any]") -> bool:
    return wire_name(field.name) in getattr(owner, "mistyped", ())
