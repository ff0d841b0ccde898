"""The chunks of the AI SDK UI message stream."""

from typing import Any

import attrs

from ssepipe.operators.chunks.base import Chunk
from ssepipe.operators.chunks.withdrawals import ResetStep, Restarted
from ssepipe.operators.values.json_text import Json


@attrs.define
class Start(Chunk):
    """A message begins.

    Attributes:
        message_id: The message's id.
        message_metadata: The application's own facts, which are merged into the message's metadata.
    """

    type = "start"
    decisive = ("message_id",)
    message_id: str | None = None
    message_metadata: Any = None


@attrs.define
class Finish(Chunk):
    """The model has finished a message.

    Attributes:
        finish_reason: Why it stopped, such as "stop", "tool-calls" or "length".
        message_metadata: The application's own facts, which are merged into the message's metadata.
    """

    type = "finish"
    decisive = ("finish_reason",)
    finish_reason: str | None = None
    message_metadata: Any = None


@attrs.define
class MessageMetadata(Chunk):
    """More metadata for the message.

    Attributes:
        message_metadata: The application's own facts, which are merged into the message's metadata.
    """

    type = "message-metadata"
    message_metadata: Any


@attrs.define
class Abort(Chunk):
    """The service cancelled the answer.

    Attributes:
        reason: The service's explanation.
    """

    type = "abort"
    reason: str | None = None


@attrs.define
class Error(Chunk):
    """The service reports that the answer failed.

    Attributes:
        error_text: The service's explanation.
        code: The service's own code, where a translator has set it.
    """

    type = "error"
    error_text: str
    code: str | None = attrs.field(default=None, init=False)


@attrs.define
class StartStep(Chunk):
    """A step, which is one call of the model, begins."""

    type = "start-step"


@attrs.define
class FinishStep(Chunk):
    """A step ends.

    Attributes:
        running_tool_results: Interim results of tool calls that are still running.
        late_tool_call_ids: The calls of earlier steps whose results came in this one.
    """

    type = "finish-step"
    running_tool_results: list[Json] | None = None
    late_tool_call_ids: list[str] | None = None


@attrs.define
class TextStart(Chunk):
    """A part of the answer's text begins.

    Attributes:
        id: The id that all chunks of this part share. A later part may use it again.
        provider_metadata: Extra facts from the model's provider, by provider name.
    """

    type = "text-start"
    decisive = ("id",)
    id: str
    provider_metadata: Json | None = None


@attrs.define
class TextDelta(Chunk):
    """The next piece of a text part.

    Attributes:
        id: The id that all chunks of this part share. A later part may use it again.
        delta: The text to append.
        provider_metadata: Extra facts from the model's provider, by provider name.
    """

    type = "text-delta"
    decisive = ("id", "delta")
    id: str
    delta: str
    provider_metadata: Json | None = None


@attrs.define
class TextEnd(Chunk):
    """A text part ends.

    Attributes:
        id: The id that all chunks of this part share. A later part may use it again.
        provider_metadata: Extra facts from the model's provider, by provider name.
        citations: The part's citations, as sent. `Result.citations` has them typed.
        counted_in: The text that their offsets count in, so that they can move if an operator changes it.
    """

    type = "text-end"
    decisive = ("id",)
    id: str
    provider_metadata: Json | None = None
    citations: list[Json] | None = None
    counted_in: str | None = attrs.field(default=None, init=False, repr=False, eq=False)


@attrs.define
class ReasoningStart(Chunk):
    """A part of the model's reasoning begins.

    Attributes:
        id: The id that all chunks of this part share. A later part may use it again.
        provider_metadata: Extra facts from the model's provider, by provider name.
    """

    type = "reasoning-start"
    decisive = ("id",)
    id: str
    provider_metadata: Json | None = None


@attrs.define
class ReasoningDelta(Chunk):
    """The next piece of a reasoning part.

    Attributes:
        id: The id that all chunks of this part share. A later part may use it again.
        delta: The text to append.
        provider_metadata: Extra facts from the model's provider, by provider name.
    """

    type = "reasoning-delta"
    decisive = ("id",)
    id: str
    delta: str
    provider_metadata: Json | None = None


@attrs.define
class ReasoningEnd(Chunk):
    """A reasoning part ends.

    Attributes:
        id: The id that all chunks of this part share. A later part may use it again.
        provider_metadata: Extra facts from the model's provider, by provider name.
    """

    type = "reasoning-end"
    decisive = ("id",)
    id: str
    provider_metadata: Json | None = None


@attrs.define
class ToolInputStart(Chunk):
    """The model begins to write a tool call.

    Attributes:
        tool_call_id: The id that all chunks of this call share.
        tool_name: The tool that is called.
        title: A title to show.
        input_encoding: Whether the input is "json" (the default) or "text".
        provider_metadata: Extra facts from the model's provider, by provider name.
        provider_executed: Whether the provider runs the tool, rather than the application.
        tool_metadata: The application's own facts about the tool.
        dynamic: Whether the tool was defined at run time, as an MCP tool is.
    """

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
    """The next piece of a tool call's input.

    Attributes:
        tool_call_id: The id that all chunks of this call share.
        input_text_delta: The text to append, which is usually a fragment of JSON.
    """

    type = "tool-input-delta"
    decisive = ("tool_call_id",)
    tool_call_id: str
    input_text_delta: str


@attrs.define
class ToolInputAvailable(Chunk):
    """A tool call's input is complete.

    Attributes:
        tool_call_id: The id that all chunks of this call share.
        tool_name: The tool that is called.
        input: The parsed input.
        title: A title to show.
        provider_metadata: Extra facts from the model's provider, by provider name.
        provider_executed: Whether the provider runs the tool, rather than the application.
        tool_metadata: The application's own facts about the tool.
        dynamic: Whether the tool was defined at run time, as an MCP tool is.
    """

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
    """The model wrote a tool call that is not valid.

    Attributes:
        tool_call_id: The id that all chunks of this call share.
        tool_name: The tool that is called.
        input: What the model wrote.
        error_text: What is wrong with it.
        title: A title to show.
        provider_metadata: Extra facts from the model's provider, by provider name.
        provider_executed: Whether the provider runs the tool, rather than the application.
        tool_metadata: The application's own facts about the tool.
        dynamic: Whether the tool was defined at run time, as an MCP tool is.
    """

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
    """A tool call waits for a person's approval.

    Attributes:
        tool_call_id: The id that all chunks of this call share.
        approval_id: The id that the request and its response share.
        approval_descriptor: The application's description of what is to be approved.
        input_schema_input: The call's input as the tool's schema received it.
        reason: Why approval is needed.
        is_automatic: Whether a policy decides, rather than a person.
        signature: The server's signature of the request, which goes back with the response.
    """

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
    """A tool call was approved or denied.

    Attributes:
        approval_id: The id that the request and its response share.
        approved: The decision.
        reason: The reason that was given.
        provider_executed: Whether the provider runs the tool, rather than the application.
        provider_metadata: Extra facts from the model's provider, by provider name.
    """

    type = "tool-approval-response"
    approval_id: str
    approved: bool
    reason: str | None = None
    provider_executed: bool | None = None
    provider_metadata: Json | None = None


@attrs.define
class ToolOutputAvailable(Chunk):
    """A tool returned.

    Attributes:
        tool_call_id: The id that all chunks of this call share.
        output: What it returned.
        preliminary: Whether a later output will replace this one.
        provider_metadata: Extra facts from the model's provider, by provider name.
        provider_executed: Whether the provider runs the tool, rather than the application.
        tool_metadata: The application's own facts about the tool.
        dynamic: Whether the tool was defined at run time, as an MCP tool is.
    """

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
    """A tool failed.

    Attributes:
        tool_call_id: The id that all chunks of this call share.
        error_text: The error's message.
        provider_metadata: Extra facts from the model's provider, by provider name.
        provider_executed: Whether the provider runs the tool, rather than the application.
        tool_metadata: The application's own facts about the tool.
        dynamic: Whether the tool was defined at run time, as an MCP tool is.
    """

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
    """A tool call was denied, and did not run.

    Attributes:
        tool_call_id: The id that all chunks of this call share.
    """

    type = "tool-output-denied"
    decisive = ("tool_call_id",)
    tool_call_id: str


@attrs.define
class SourceUrl(Chunk):
    """A web page that the answer draws on.

    Attributes:
        source_id: The service's id for the source.
        url: The page's address.
        title: The page's title.
        provider_metadata: Extra facts from the model's provider, by provider name.
    """

    type = "source-url"
    source_id: str
    url: str
    title: str | None = None
    provider_metadata: Json | None = None


@attrs.define
class SourceDocument(Chunk):
    """A document that the answer draws on.

    Attributes:
        source_id: The service's id for the source.
        media_type: The file's media type, such as `application/pdf`.
        title: The document's title.
        filename: The file's name.
        provider_metadata: Extra facts from the model's provider, by provider name.
    """

    type = "source-document"
    source_id: str
    media_type: str
    title: str
    filename: str | None = None
    provider_metadata: Json | None = None


@attrs.define
class File(Chunk):
    """A file that the model produced.

    Attributes:
        url: The file's address, which may be a data URL.
        media_type: The file's media type, such as `application/pdf`.
        filename: The file's name.
        provider_metadata: Extra facts from the model's provider, by provider name.
    """

    type = "file"
    url: str
    media_type: str
    filename: str | None = None
    provider_metadata: Json | None = None


@attrs.define
class ReasoningFile(Chunk):
    """A file that the model produced while reasoning.

    Attributes:
        url: The file's address, which may be a data URL.
        media_type: The file's media type, such as `application/pdf`.
        provider_metadata: Extra facts from the model's provider, by provider name.
    """

    type = "reasoning-file"
    url: str
    media_type: str
    provider_metadata: Json | None = None


@attrs.define
class Custom(Chunk):
    """A part that only one provider knows.

    Attributes:
        kind: The provider's name for this kind of part.
        provider_metadata: Extra facts from the model's provider, by provider name.
    """

    type = "custom"
    kind: str
    provider_metadata: Json | None = None


@attrs.define
class SteeringMessage(Chunk):
    """A message that the user sent while the answer was being written.

    Attributes:
        id: That message's id.
        parts: Its text and file parts.
    """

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
