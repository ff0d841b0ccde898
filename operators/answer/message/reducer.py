"""Folds chunks into a UI message, as the AI SDK's own reducer does, and applies withdrawals."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar

from ssepipe.operators import chunks as c
from ssepipe.operators.answer.message.parts import DataPart, Part, TextPart
from ssepipe.operators.answer.message.tools import ToolPart, Tools
from ssepipe.operators.answer.message.values import Message
from ssepipe.operators.chunks.base import typed
from ssepipe.operators.values.json_text import Json

_PART_CHUNKS = (c.File, c.ReasoningFile, c.Custom, c.SteeringMessage)


class Reducer:
    def __init__(self, report: Callable[[str], None], continues: Json | None, *, retires_ids: bool) -> None:
        self._retires_ids = retires_ids
        self.id = ""
        self.on_withdrawn: Callable[[Part], object] = lambda part: None
        self.texts: list[TextPart] = []  # every text part that a chunk opened, withdrawn ones too
        self._metadata: Any = None
        self.parts: list[Part] = []
        self._step_starts: list[int] = []  # indexes into the parts
        self._tools = Tools(self.parts.append, report)
        self._open: dict[tuple[str, str], TextPart] = {}
        # For withdrawal by name: each id's latest step, and its parts there by kind. Tools keep their own.
        self._named: dict[str, tuple[int, dict[str, Part]]] = {}
        self._data: dict[tuple[str, str], DataPart] = {}
        if continues:
            self._continue(copy.deepcopy(continues))

    def message(self) -> Message:
        return Message(self.id, [part.to_dict() for part in self.standing_parts()], copy.deepcopy(self._metadata))

    def standing_parts(self) -> list[Part]:
        return [part for part in self.parts if not part.withdrawn]

    def apply(self, chunk: c.Chunk) -> None:
        if handle := self._HANDLERS.get(type(chunk)):
            handle(self, chunk)
        elif handle := _TOOL_HANDLERS.get(type(chunk)):
            handle(self._tools, chunk)
        elif isinstance(chunk, c.DataChunk):
            self._add_data(chunk)
        elif isinstance(chunk, _PART_CHUNKS):
            self.parts.append(Part.of(chunk))
        if isinstance(chunk, c.Withdrawal):
            for kind, part_id in chunk.superseded():
                self._supersede(kind, part_id)

    def open_part(self, kind: str, part_id: str) -> TextPart:
        """The open text or reasoning part with this id. Opens one if there is none."""
        return self._open.get((kind, part_id)) or self._new_part(kind, part_id)

    def calls_changed_by(self, chunk: c.Chunk) -> list[ToolPart]:
        """The standing tool parts that a chunk, once applied, may have changed."""
        return (
            [part for part in self._tools.named_by(chunk) if not part.withdrawn]
            if type(chunk) in _TOOL_HANDLERS
            else []
        )

    def open_text(self, part_id: str) -> str | None:
        """The text so far of the open text part with this id."""
        part = self._open.get(("text", part_id))
        return str(part.text) if part else None

    def is_open(self, part: Part) -> bool:
        return part in self._open.values()

    def _new_part(self, kind: str, part_id: str) -> TextPart:
        part = TextPart({"type": kind, "state": "streaming"})
        if kind == "text":
            self.texts.append(part)
        else:
            part.fields["id"] = part_id
        self._open[kind, part_id] = part
        self._add_named(kind, part_id, part)
        return part

    def _add_named(self, kind: str, part_id: str, part: Part) -> None:
        step, parts = self._named.get(part_id, (-1, {}))
        if step != len(self._step_starts):
            self._named[part_id] = len(self._step_starts), (parts := {})
        parts[kind] = part
        self.parts.append(part)

    def _begin(self, chunk: c.TextStart | c.ReasoningStart) -> None:
        self._new_part(_kind(chunk), chunk.id).set_given(providerMetadata=chunk.provider_metadata)

    def _extend(self, chunk: c.TextDelta | c.ReasoningDelta) -> None:
        part = self.open_part(_kind(chunk), chunk.id)
        part.text.pieces.append(typed(chunk.delta, str) or "")
        if chunk.provider_metadata is not None:
            part.fields["providerMetadata"] = chunk.provider_metadata

    def _end(self, chunk: c.TextEnd | c.ReasoningEnd) -> None:
        if part := self._open.pop((_kind(chunk), chunk.id), None):
            part.text.compact()
            citations = getattr(chunk, "citations", None)
            part.set_given(state="done", providerMetadata=chunk.provider_metadata, citations=citations)

    def _add_source(self, chunk: c.SourceUrl | c.SourceDocument) -> None:
        self._add_named("source", str(chunk.source_id), Part.of(chunk))

    def _add_data(self, chunk: c.DataChunk) -> None:
        if chunk.transient is True:
            return
        key = None if chunk.part_key is None else (chunk.type, chunk.part_key)
        if key and (earlier := self._data.get(key)) and not earlier.withdrawn:
            earlier.replace(chunk)
            return
        self.parts.append(part := DataPart(chunk))
        if key:
            self._data[key] = part

    def _start(self, chunk: c.Start) -> None:
        self.id = self.id if chunk.message_id is None else chunk.message_id
        self._add_metadata(chunk)

    def _add_metadata(self, chunk: c.Start | c.Finish | c.MessageMetadata) -> None:
        if chunk.message_metadata is not None:
            self._metadata = _merged(self._metadata, chunk.message_metadata)

    def _start_step(self, _: object = None) -> None:
        self._step_starts.append(len(self.parts))
        self.parts.append(Part({"type": "step-start"}))
        self._tools.step = len(self._step_starts)

    def _finish_step(self, chunk: c.FinishStep) -> None:
        if self._retires_ids:
            self._open.clear()
        for result in typed(chunk.running_tool_results, list) or ():
            call = self._tools.latest(typed((typed(result, dict) or {}).get("toolCallId"), str) or "")
            self._note_on_step(call.step if call else 0, "runningToolResults", [result])
        if late := typed(chunk.late_tool_call_ids, list):
            self._note_on_step(len(self._step_starts), "lateToolCallIds", late)

    def _note_on_step(self, step: int, name: str, values: list[Any]) -> None:
        if step:
            fields = self.parts[self._step_starts[step - 1]].fields
            fields[name] = [*fields.get(name, ()), *values]

    def _withdraw(self, part: Part) -> None:
        part.withdrawn = True
        self.on_withdrawn(part)

    def _reset_step(self, _: c.ResetStep) -> None:
        first = self._step_starts[-1] + 1 if self._step_starts else 0
        for part in self.parts[first:]:
            self._withdraw(part)
        del self.parts[first:]
        self._open.clear()
        self._tools.forget_inputs()

    def _supersede(self, kind: str, part_id: str) -> None:
        """Ids are used again, so a name reaches only into the latest step that opened a part of any kind with it."""
        step, parts = self._named.get(part_id, (-1, {}))
        if (call := self._tools.latest(part_id)) and call.step >= step:
            parts = {**(parts if call.step == step else {}), "tool": call}
        if part := parts.get(kind):
            self._withdraw(part)
            self._open.pop((kind, part_id), None)

    def _continue(self, message: Json) -> None:
        self.id, self._metadata = message.get("id", ""), message.get("metadata")
        for fields in message["parts"]:
            if fields["type"] == "step-start":
                self._start_step()
                self.parts[-1].fields = fields
            elif "toolCallId" in fields:
                self._tools.adopt(fields)
            elif fields["type"].startswith("data-") and "id" in fields:
                self._add_data(c.Data(fields.get("data"), id=fields["id"], type=fields["type"]))
            else:
                self.parts.append(Part(fields))

    _HANDLERS: ClassVar[dict[type, Callable[[Any, Any], None]]] = {
        c.TextStart: _begin,
        c.TextDelta: _extend,
        c.TextEnd: _end,
        c.ReasoningStart: _begin,
        c.ReasoningDelta: _extend,
        c.ReasoningEnd: _end,
        c.SourceUrl: _add_source,
        c.SourceDocument: _add_source,
        c.Start: _start,
        c.Finish: _add_metadata,
        c.MessageMetadata: _add_metadata,
        c.StartStep: _start_step,
        c.FinishStep: _finish_step,
        c.ResetStep: _reset_step,
    }


_TOOL_HANDLERS: dict[type, Callable[[Any, Any], None]] = {
    c.ToolInputStart: Tools.input_start,
    c.ToolInputDelta: Tools.input_delta,
    c.ToolInputAvailable: Tools.input_available,
    c.ToolInputError: Tools.input_error,
    c.ToolApprovalRequest: Tools.approval_request,
    c.ToolApprovalResponse: Tools.approval_response,
    c.ToolOutputAvailable: Tools.output_available,
    c.ToolOutputError: Tools.output_error,
    c.ToolOutputDenied: Tools.output_denied,
}


def _kind(chunk: c.Chunk) -> str:
    return "text" if chunk.type[0] == "t" else "reasoning"


def _merged(old: Any, new: Any) -> Any:
    """Changes `old` in place, and shares nothing with `new`."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return copy.deepcopy(new)
    # JavaScript skips these two keys to protect its prototypes, and the messages should be equal.
    for key in new:
        if key not in ("constructor", "prototype"):
            old[key] = _merged(old.get(key), new[key])
    return old
