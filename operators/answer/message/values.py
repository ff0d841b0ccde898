"""A finished message, and a typed view of its tool calls."""

import copy
from typing import Any

import attrs

from ssepipe.operators.chunks import Chunk, ToolOutputAvailable, ToolOutputError
from ssepipe.operators.chunks.base import typed


@attrs.frozen
class Message:
    """An answer as the AI SDK represents it: a list of parts, without those that were withdrawn.

    Attributes:
        id: The service's id for the message, or "" if it gave none.
        parts: Text, reasoning, tool calls, sources, files and data, each as a JSON object with a `type`.
        metadata: The merged metadata that the service sent, if any.
    """

    id: str
    parts: list[dict[str, Any]] = attrs.field(repr=lambda parts: f"<{len(parts)} parts>")
    metadata: Any = attrs.field(default=None, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """A copy in the form of the AI SDK's `UIMessage`."""
        message = {"id": self.id, "role": "assistant", "parts": self.parts}
        return copy.deepcopy(message if self.metadata is None else {**message, "metadata": self.metadata})


@attrs.frozen
class ToolError:
    """A tool's failure, whether it came as an error chunk or as an output that describes one.

    Any of the fields may be None.

    Attributes:
        message: What went wrong.
        code: A code for programs to branch on.
        retryable: Whether the same call may succeed later.
        action: What the tool suggests doing next.
    """

    message: str | None
    code: str | None = None
    retryable: bool | None = None
    action: str | None = None

    @classmethod
    def of(cls, chunk: Chunk) -> "ToolError | None":
        """The failure that a chunk reports, if it reports one."""
        if isinstance(chunk, ToolOutputError):
            return cls(chunk.error_text)
        return cls.in_output(chunk.output) if isinstance(chunk, ToolOutputAvailable) else None

    @classmethod
    def in_output(cls, output: object) -> "ToolError | None":
        """The failure that a tool's output describes, if it describes one."""
        if not isinstance(output, dict) or output.get("type") != ToolOutputError.type:
            return None
        message, code, action = (typed(output.get(name), str) for name in ("message", "code", "action"))
        return cls(message, code, typed(output.get("retryable"), bool), action)


@attrs.frozen
class ToolCall:
    """A call of a tool, with its outcome so far.

    Attributes:
        id: The call's id. A service may use it again in a later step.
        name: The tool's name.
        state: "input-streaming", "input-available", "approval-requested", "approval-responded", "output-available",
            "output-error" or "output-denied".
        input: The arguments, or as much of them as has arrived.
        output: What the tool returned.
        error: The failure, if the call failed. Check this and not `state`, since an output may describe a failure.
        approval_id: The id of the request for approval, if there was one.
        approved: The decision, or None if there was none.
    """

    id: str
    name: str
    state: str
    input: Any = None
    output: Any = None
    error: ToolError | None = None
    approval_id: str | None = None
    approved: bool | None = None

    @staticmethod
    def is_in(part: dict[str, Any]) -> bool:
        """Whether a part of a message is a tool call."""
        return str(part["type"]).startswith(("tool-", "dynamic-tool"))

    @classmethod
    def of(cls, part: dict[str, Any]) -> "ToolCall":
        """The call that a tool part of a message holds."""
        output, approval = part.get("output"), part.get("approval", {})
        failed = part["state"] == "output-error"
        return cls(
            part["toolCallId"],
            part["toolName"] if part["type"] == "dynamic-tool" else part["type"].removeprefix("tool-"),
            part["state"],
            part.get("input"),
            output,
            ToolError(typed(part.get("errorText"), str)) if failed else ToolError.in_output(output),
            typed(approval.get("id"), str),
            typed(approval.get("approved"), bool),
        )
