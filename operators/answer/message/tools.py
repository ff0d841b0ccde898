"""Tool calls in a message: one part per call, updated by its input, approval and output chunks."""

from collections.abc import Callable
from typing import Any

from ssepipe.operators.answer.message.partial_json import ABSENT, parse_partial
from ssepipe.operators.answer.message.parts import GrowingText, Part
from ssepipe.operators.chunks import (
    ToolApprovalRequest,
    ToolApprovalResponse,
    ToolInputAvailable,
    ToolInputDelta,
    ToolInputError,
    ToolInputStart,
    ToolOutputAvailable,
    ToolOutputDenied,
    ToolOutputError,
)
from ssepipe.operators.chunks.base import typed
from ssepipe.operators.values.json_text import Json

_Input = ToolInputStart | ToolInputAvailable | ToolInputError
_OVERWRITTEN = {"output", "errorText", "preliminary", "rawInput", "inputEncoding"}


class ToolPart(Part):
    def __init__(self, fields: Json, step: int) -> None:
        super().__init__(fields)
        self.step = step
        self.streaming_input: GrowingText | None = None

    @property
    def dynamic(self) -> bool:
        return bool(self.fields["type"] == "dynamic-tool")

    def to_dict(self) -> Json:
        return {**self.fields, **self._streamed_fields()}

    def enter(self, state: str) -> None:
        """Begin a new input or output state, which forgets the last one's fields."""
        self.settle_input()
        for name in _OVERWRITTEN.intersection(self.fields):
            del self.fields[name]
        self.fields["state"] = state

    def settle_input(self) -> None:
        if self.streaming_input:
            self.fields |= self._streamed_fields()
            self.streaming_input = None

    def _streamed_fields(self) -> Json:
        # Parsed on demand: parsing after every delta would be quadratic.
        if self.streaming_input is None:
            return {}
        raw = str(self.streaming_input)
        value = raw if self.fields.get("inputEncoding") == "text" else parse_partial(raw)
        return {"rawInput": raw} if value is ABSENT else {"rawInput": raw, "input": value}


class Tools:
    def __init__(self, append: Callable[[Part], None], report: Callable[[str], None]) -> None:
        self.step = 0
        self._append, self._report = append, report
        self._parts: dict[str, list[ToolPart]] = {}
        self._approvals: dict[str, ToolPart] = {}
        self._streaming: dict[str, tuple[ToolInputStart, GrowingText]] = {}

    def adopt(self, fields: Json) -> ToolPart:
        part = ToolPart(fields, self.step)
        self._parts.setdefault(fields["toolCallId"], []).append(part)
        if "approval" in fields:
            self._approvals[str(fields["approval"]["id"])] = part
        self._append(part)
        return part

    def latest(self, call_id: str) -> ToolPart | None:
        """The most recent part for a call, even if it was withdrawn."""
        return self._parts.get(call_id, [None])[-1]

    def named_by(self, chunk: Any) -> list[ToolPart]:
        """The parts that a tool chunk refers to."""
        if isinstance(chunk, ToolApprovalResponse):
            return [part] if (part := self._approvals.get(str(chunk.approval_id))) else []
        if isinstance(chunk, ToolInputDelta):
            return self._parts[chunk.tool_call_id][-1:] if chunk.tool_call_id in self._streaming else []
        return self._in_this_step(chunk.tool_call_id) or [self._for_call(chunk.tool_call_id)]

    def forget_inputs(self) -> None:
        self._streaming.clear()

    def input_start(self, chunk: ToolInputStart) -> None:
        self._streaming[chunk.tool_call_id] = (chunk, GrowingText())
        self._stream_into(chunk)

    def input_delta(self, chunk: ToolInputDelta) -> None:
        if chunk.tool_call_id not in self._streaming:
            self._report("tool input arrived for a call that was not opened")
            return
        start, text = self._streaming[chunk.tool_call_id]
        text.pieces.append(typed(chunk.input_text_delta, str) or "")
        part = self._parts[chunk.tool_call_id][-1]
        if part.withdrawn:
            return
        if part.streaming_input is not text or part.step != self.step:
            self._stream_into(start).streaming_input = text

    def input_available(self, chunk: ToolInputAvailable) -> None:
        part = self._for_input(chunk, "input-available")
        part.fields["input"] = chunk.input
        part.set_given(title=chunk.title, callProviderMetadata=chunk.provider_metadata)

    def input_error(self, chunk: ToolInputError) -> None:
        part = self._for_input(chunk, "output-error")
        part.fields |= {"input": chunk.input, "errorText": chunk.error_text}
        part.set_given(resultProviderMetadata=chunk.provider_metadata)

    def approval_request(self, chunk: ToolApprovalRequest) -> None:
        part = self._for_call(chunk.tool_call_id)
        approval = Part({"id": chunk.approval_id})
        approval.set_given(
            descriptor=chunk.approval_descriptor,
            requestReason=chunk.reason,
            signature=chunk.signature,
            isAutomatic=chunk.is_automatic or None,
        )
        if "inputSchemaInput" in chunk.raw:  # null is a value here
            approval.fields["inputSchemaInput"] = chunk.input_schema_input
        part.fields |= {"state": "approval-requested", "approval": approval.fields}
        self._approvals[str(chunk.approval_id)] = part

    def approval_response(self, chunk: ToolApprovalResponse) -> None:
        if (part := self._approvals.get(str(chunk.approval_id))) is None:
            self._report("an approval was answered that was not requested")
            return
        approval = Part({**part.fields["approval"], "approved": chunk.approved})
        approval.set_given(reason=chunk.reason)
        part.fields |= {"state": "approval-responded", "approval": approval.fields}
        part.set_given(providerExecuted=chunk.provider_executed, callProviderMetadata=chunk.provider_metadata)

    def output_available(self, chunk: ToolOutputAvailable) -> None:
        part = self._for_output(chunk, "output-available")
        part.fields["output"] = chunk.output
        part.set_given(preliminary=chunk.preliminary)

    def output_error(self, chunk: ToolOutputError) -> None:
        part = self._for_call(chunk.tool_call_id)
        raw_input = None if part.dynamic else part.to_dict().get("rawInput")
        self._for_output(chunk, "output-error").set_given(errorText=chunk.error_text, rawInput=raw_input)

    def output_denied(self, chunk: ToolOutputDenied) -> None:
        self._for_call(chunk.tool_call_id).fields["state"] = "output-denied"

    def _stream_into(self, start: ToolInputStart) -> ToolPart:
        part = self._for_input(start, "input-streaming")
        part.fields.pop("input", None)
        part.set_given(
            title=start.title,
            inputEncoding=start.input_encoding,
            callProviderMetadata=start.provider_metadata,
        )
        return part

    def _for_input(self, chunk: _Input, state: str) -> ToolPart:
        dynamic = chunk.dynamic is True
        either_kind = isinstance(chunk, ToolInputError)
        fitting = [p for p in self._in_this_step(chunk.tool_call_id) if either_kind or p.dynamic == dynamic]
        kind = "dynamic-tool" if dynamic else f"tool-{chunk.tool_name}"
        part = fitting[0] if fitting else self.adopt({"type": kind, "toolCallId": chunk.tool_call_id})
        part.streaming_input = None
        part.enter(state)
        if part.dynamic:
            part.fields["toolName"] = chunk.tool_name
        part.set_given(toolMetadata=chunk.tool_metadata, providerExecuted=chunk.provider_executed)
        return part

    def _for_output(self, chunk: ToolOutputAvailable | ToolOutputError, state: str) -> ToolPart:
        part = self._for_call(chunk.tool_call_id)
        part.enter(state)
        part.set_given(
            toolMetadata=chunk.tool_metadata,
            providerExecuted=chunk.provider_executed,
            resultProviderMetadata=chunk.provider_metadata,
        )
        return part

    def _for_call(self, call_id: str) -> ToolPart:
        if current := self._in_this_step(call_id):
            return current[0]
        if parts := self._parts.get(call_id):
            # What follows a withdrawn call goes to its withdrawn part, and so is never shown.
            return next((part for part in reversed(parts) if not part.withdrawn), parts[-1])
        self._report("a tool's outcome arrived without its call")
        return self.adopt({"type": "dynamic-tool", "toolName": "", "toolCallId": call_id})

    def _in_this_step(self, call_id: str) -> list[ToolPart]:
        found: list[ToolPart] = []
        for part in reversed(self._parts.get(call_id, ())):
            if part.step != self.step or part.withdrawn:
                break
            found.insert(0, part)
        return found
