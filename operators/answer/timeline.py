"""When things happened, as this client saw them."""

from typing import Any

import attrs

from ssepipe.operators import chunks as c

_EFFECTS: dict[type, str] = {
    **dict.fromkeys([c.StartStep, c.FinishStep], "step"),
    **dict.fromkeys([c.ToolInputStart, c.ToolInputAvailable], "call"),
    **dict.fromkeys([c.ToolOutputAvailable, c.ToolOutputError, c.ToolOutputDenied, c.ToolInputError], "outcome"),
}


@attrs.define(unsafe_hash=True)  # never changed, but a frozen class takes three times as long to make
class Span:
    """A period of a stream, by this client's clock. Times are seconds since the epoch.

    Attributes:
        kind: "step", "tool", "reconnect", or a dialect's own, such as "pause" and "worker".
        key: The id of the tool call, pause or worker.
        label: The tool's name, the worker's task, or the cause of a reconnect.
        start: When it began.
        end: When it ended, or None if it has not.
        until: For a reconnect, when the next request is due.
    """

    kind: str
    key: str
    label: str
    start: float
    end: float | None = None
    until: float | None = None


class Timeline:
    """Records the spans of one stream.

    Attributes:
        now: When the current chunk arrived.
        spans: All spans, in the order in which they began.
    """

    def __init__(self) -> None:
        self.now = 0.0
        self.spans: list[Span] = []
        self._open: dict[tuple[str, str], int] = {}

    def see(self, chunk: Any) -> None:
        """Open or close the spans that a stock chunk affects."""
        match _EFFECTS.get(type(chunk)):
            case "step":
                self.finish("step")
                if type(chunk) is c.StartStep:
                    self.begin("step")
            case "call":
                self.begin("tool", chunk.tool_call_id, chunk.tool_name)
            case "outcome" if not getattr(chunk, "preliminary", False):
                self.finish("tool", chunk.tool_call_id)
            case None if isinstance(chunk, c.Withdrawal):
                for kind, key in chunk.superseded():
                    self.finish(kind, key)

    def begin(self, kind: str, key: str = "", label: str = "") -> None:
        """Open a span, unless it is open already."""
        if (kind, key) not in self._open:
            self._open[kind, key] = len(self.spans)
            self.spans.append(Span(kind, key, label, self.now))

    def finish(self, kind: str, key: str = "") -> None:
        """Close a span, if it is open."""
        if (index := self._open.pop((kind, key), None)) is not None:
            span = self.spans[index]
            self.spans[index] = Span(kind, key, span.label, span.start, self.now)

    def finish_all(self) -> None:
        """Close every open span."""
        for kind, key in list(self._open):
            self.finish(kind, key)
