"""The model APIs' errors inside a stream."""

from typing import Any

from ssepipe.operators.chunks import Error
from ssepipe.operators.dialects.models.fields import lookup

MISSING_EVENTS = "missing-events"  # the finish reason for an answer that is known to have a gap


def reported(error: Any) -> Error:
    """The chunk for an error inside a stream, which is an object or only a message."""
    code = next(filter(None, (lookup(error, str, name) for name in ("code", "status", "type"))), None)
    chunk = Error(lookup(error, str) or lookup(error, str, "message") or code or "it gave no reason")
    chunk.code = code
    return chunk


def failed_with(reason: str) -> Error:
    """The chunk for a finish reason that means a failure."""
    return reported({"code": reason, "message": f"the answer finished with the reason {reason!r}"})
