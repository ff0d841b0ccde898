"""A finished message, and a typed view of its tool calls."""

import copy
from typing import Any

import attrs

from ssepipe.operators.chunks import Chunk, ToolOutputAvailable, ToolOutputError
from ssepipe.operators.chunks.base import typed


@attrs.frozen
class Message:
    id: str
    parts: list[dict[str, Any]] = attrs.field(repr=lambda parts: f"<{len(parts)} parts>")
    metadata: Any = attrs.field(default=None, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The AI SDK's `UIMessage`."""
        message = {"id": self.id, "role": "assistant", "parts": self.parts}
        return copy.deepcopy(message if self.metadata is None else {**message, "metadata": self.metadata})


@attrs.frozen
class ToolError:
    """A tool's failure, whether it came as an error chunk or as an output that describes one."""

    message: str | None
    code: str | None = None
    retryable: bool | None = None
    action: str | None = None

    @classmethod
    def of(cls, chunk: Chunk) -> "ToolError | None":
        if isinstance(chunk, ToolOutputError):
            return cls(chunk.error_text)
        return cls.in_output(chunk.output) if isinstance(chunk, ToolOutputAvailable) else None

    @classmethod
    def in_output(cls, output: object) -> "ToolError | None":
        if not isinstance(output, dict) or output.get("type") != ToolOutputError.type:
            return None
        message, code, action = (typed(output.get(name), str) for name in ("message", "code", "action"))
        return cls(message, code, typed(output.get("retryable"), bool), action)


@attrs.frozen
class ToolCall:
    id: str
    name: str
    state: str
    input: Any = None  # as far as it has come, while `state` is "input-streaming"
    output: Any = None
    error: ToolError | None = None
    approval_id: str | None = None
    approved: bool | None = None

    @staticmethod
    def is_in(part: dict[str, Any]) -> bool:
        return str(part["type"]).startswith(("tool-", "dynamic-tool"))

    @classmethod
    def of(cls, part: dict[str, Any]) -> "ToolCall":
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
