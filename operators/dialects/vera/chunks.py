"""Vera's own chunks, and the names of its tools."""

import attrs

from ssepipe.operators.chunks import Chunk, DataChunk, Vocabulary
from ssepipe.operators.chunks.base import typed


class Tool(Vocabulary):
    RETRIEVE = "retrieve"
    DRUG = "drug"
    MEDCALC = "medcalc"
    PATIENT_HANDOUT = "patientHandout"
    PRIOR_AUTH = "priorAuth"
    STOP = "stop"


DOCUMENT_TOOLS = (Tool.PATIENT_HANDOUT, Tool.PRIOR_AUTH)
# Frames that Vera promises to filter out.
PRIVATE_TYPES = {
    "data-ast-patch",
    "data-langfuse-trace-id",
    "data-thread-id",
    "file",
    "message-metadata",
    "reasoning-delta",
    "reasoning-end",
    "reasoning-file",
    "reasoning-start",
    "source-document",
    "source-url",
    "tool-approval-request",
    "tool-approval-response",
    "tool-input-delta",
    "tool-input-error",
    "tool-input-start",
    "tool-output-denied",
    "tool-output-error",
}
# Classes without fields, so that such a frame can neither break the answer nor become a part of it.
PRIVATE_CHUNKS = [attrs.make_class("Private", {}, (Chunk,), {"type": name}) for name in PRIVATE_TYPES]


def tool_named_by(call_id: str) -> str:
    """A call's id is its tool's name and a number, as in `medcalc-2`."""
    return call_id.rpartition("-")[0]


@attrs.define
class Suggestions(DataChunk):
    """Questions that the user might ask next."""

    type = "data-suggestions"
    data: dict[str, str]

    @property
    def questions(self) -> list[str]:
        given = typed(self.data, dict) or {}
        names = sorted((name for name in given if name.startswith("question_")), key=lambda name: (len(name), name))
        return [given[name] for name in names if typed(given[name], str)]


@attrs.define
class Withheld(Chunk):
    """Stands for content that Vera should have kept to itself. It comes once for each kind."""

    type = "withheld"
    kind: str  # a frame type or a field name, never the content
