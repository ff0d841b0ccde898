"""The chunks of the AI SDK UI message stream."""

from typing import Any

import attrs

from ssepipe.operators.chunks.base import Chunk
from ssepipe.operators.chunks.withdrawals import ResetStep, Restarted
from ssepipe.operators.values.json_text import Json


@attrs.define
class Start(Chunk):
    type = "start"
    decisive = ("message_id",)
    message_id: str | None = None
    message_metadata: Any = None


@attrs.define
class Finish(Chunk):
    type = "finish"
    decisive = ("finish_reason",)
    finish_reason: str | None = None
    message_metadata: Any = None


@attrs.define
class MessageMetadata(Chunk):
    type = "message-metadata"
    message_metadata: Any


@attrs.define
class Abort(Chunk):
    type = "abort"
    reason: str | None = None


@attrs.define
class Error(Chunk):
    type = "error"
    error_text: str
    code: str | None = attrs.field(default=None, init=False)
    """The service's own code, where a translator has set it."""


@attrs.define
class StartStep(Chunk):
    type = "start-step"


@attrs.define
class FinishStep(Chunk):
    type = "finish-step"
    running_tool_results: list[Json] | None = None
    late_tool_call_ids: list[str] | None = None


@attrs.define
class TextStart(Chunk):
    type = "text-start"
    decisive = ("id",)
    id: str
    provider_metadata: Json | None = None


@attrs.define
class TextDelta(Chunk):
    type = "text-delta"
    decisive = ("id", "delta")
    id: str
    delta: str
    provider_metadata: Json | None = None


@attrs.define
class TextEnd(Chunk):
    type = "text-end"
    decisive = ("id",)
    id: str
    provider_metadata: Json | None = None
    citations: list[Json] | None = None


@attrs.define
class ReasoningStart(Chunk):
    type = "reasoning-start"
    decisive = ("id",)
    id: str
    provider_metadata: Json | None = None


@attrs.define
class ReasoningDelta(Chunk):
    type = "reasoning-delta"
    decisive = ("id",)
    id: str
    delta: str
    provider_metadata: Json | None = None


@attrs.define
class ReasoningEnd(Chunk):
    type = "reasoning-end"
    decisive = ("id",)
    id: str
    provider_metadata: Json | None = None


@attrs.define
class ToolInputStart(Chunk):
    type = "tool-input-start"
    decisive = ("tool_call_id", "tool_name")
    tool_call_id: str
    tool_name: str
    title: str | None = None
    input_encoding: str | None = None
    provider_metadata: Json | None = None
    provider_executed: bool | None = None
    tool_metadata: Json | None = None
    dynamic: bool | None = None


@attrs.define
class ToolInputDelta(Chunk):
    type = "tool-input-delta"
    decisive = ("tool_call_id",)
    tool_call_id: str
    input_text_delta: str


@attrs.define
class ToolInputAvailable(Chunk):
    type = "tool-input-available"
    decisive = ("tool_call_id", "tool_name")
    tool_call_id: str
    tool_name: str
    input: Any
    title: str | None = None
    provider_metadata: Json | None = None
    provider_executed: bool | None = None
    tool_metadata: Json | None = None
    dynamic: bool | None = None


@attrs.define
class ToolInputError(Chunk):
    type = "tool-input-error"
    decisive = ("tool_call_id", "tool_name")
    tool_call_id: str
    tool_name: str
    input: Any
    error_text: str
    title: str | None = None
    provider_metadata: Json | None = None
    provider_executed: bool | None = None
    tool_metadata: Json | None = None
    dynamic: bool | None = None


@attrs.define
class ToolApprovalRequest(Chunk):
    type = "tool-approval-request"
    decisive = ("tool_call_id",)
    tool_call_id: str
    approval_id: str
    approval_descriptor: Any = None
    input_schema_input: Any = None
    reason: str | None = None
    is_automatic: bool | None = None
    signature: str | None = None


@attrs.define
class ToolApprovalResponse(Chunk):
    type = "tool-approval-response"
    approval_id: str
    approved: bool
    reason: str | None = None
    provider_executed: bool | None = None
    provider_metadata: Json | None = None


@attrs.define
class ToolOutputAvailable(Chunk):
    type = "tool-output-available"
    decisive = ("tool_call_id",)
    tool_call_id: str
    output: Any
    preliminary: bool | None = None
    provider_metadata: Json | None = None
    provider_executed: bool | None = None
    tool_metadata: Json | None = None
    dynamic: bool | None = None


@attrs.define
class ToolOutputError(Chunk):
    type = "tool-output-error"
    decisive = ("tool_call_id",)
    tool_call_id: str
    error_text: str
    provider_metadata: Json | None = None
    provider_executed: bool | None = None
    tool_metadata: Json | None = None
    dynamic: bool | None = None


@attrs.define
class ToolOutputDenied(Chunk):
    type = "tool-output-denied"
    decisive = ("tool_call_id",)
    tool_call_id: str


@attrs.define
class SourceUrl(Chunk):
    type = "source-url"
    source_id: str
    url: str
    title: str | None = None
    provider_metadata: Json | None = None


@attrs.define
class SourceDocument(Chunk):
    type = "source-document"
    source_id: str
    media_type: str
    title: str
    filename: str | None = None
    provider_metadata: Json | None = None


@attrs.define
class File(Chunk):
    type = "file"
    url: str
    media_type: str
    filename: str | None = None
    provider_metadata: Json | None = None


@attrs.define
class ReasoningFile(Chunk):
    type = "reasoning-file"
    url: str
    media_type: str
    provider_metadata: Json | None = None


@attrs.define
class Custom(Chunk):
    type = "custom"
    kind: str
    provider_metadata: Json | None = None


@attrs.define
class SteeringMessage(Chunk):
    type = "steering-message"
    id: str
    parts: list[Json]


STOCK_CHUNKS: tuple[type[Chunk], ...] = (
    Start,
    Finish,
    MessageMetadata,
    Abort,
    Error,
    StartStep,
    FinishStep,
    TextStart,
    TextDelta,
    TextEnd,
    ReasoningStart,
    ReasoningDelta,
    ReasoningEnd,
    ToolInputStart,
    ToolInputDelta,
    ToolInputAvailable,
    ToolInputError,
    ToolApprovalRequest,
    ToolApprovalResponse,
    ToolOutputAvailable,
    ToolOutputError,
    ToolOutputDenied,
    SourceUrl,
    SourceDocument,
    File,
    ReasoningFile,
    Custom,
    SteeringMessage,
    ResetStep,
    Restarted,
)
