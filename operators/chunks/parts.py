"""Which chunks open, extend and close a part of the message."""

from enum import Enum, auto
from typing import Any

from ssepipe.operators.chunks import stock as c


class Role(Enum):
    START = auto()
    DELTA = auto()
    END = auto()


_ROLES: dict[type, tuple[Role, str]] = {
    c.TextStart: (Role.START, "text"),
    c.TextDelta: (Role.DELTA, "text"),
    c.TextEnd: (Role.END, "text"),
    c.ReasoningStart: (Role.START, "reasoning"),
    c.ReasoningDelta: (Role.DELTA, "reasoning"),
    c.ReasoningEnd: (Role.END, "reasoning"),
    c.ToolInputStart: (Role.START, "tool"),
    c.ToolInputDelta: (Role.DELTA, "tool"),
    c.ToolInputAvailable: (Role.END, "tool"),  # which needs no start
    c.ToolInputError: (Role.END, "tool"),
}
TOOL_OUTCOMES = (c.ToolOutputAvailable, c.ToolOutputError, c.ToolOutputDenied)
# Content that comes in one chunk.
CONTENT = (*TOOL_OUTCOMES, c.SourceUrl, c.SourceDocument, c.File, c.ReasoningFile, c.Custom)


def part_of(chunk: Any) -> tuple[Role, tuple[str, str]] | None:
    """What a chunk does to a part that streams, with that part's kind and id."""
    if found := _ROLES.get(type(chunk)):
        role, kind = found
        return role, (kind, chunk.tool_call_id if kind == "tool" else chunk.id)
    return None
