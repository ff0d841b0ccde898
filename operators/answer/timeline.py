"""When things happened, as this client saw them."""

from typing import Any

import attrs

from ssepipe.operators import chunks as c

_EFFECTS: dict[type, str] = {
    **dict.fromkeys([c.StartStep, c.FinishStep], "step"),
    **dict.fromkeys([c.ToolInputStart, c.ToolInputAvailable], "call"),
    **dict.fromkeys([c.ToolOutputAvailable, c.ToolOutputError, c.ToolOutputDenied, c.ToolInputError], "outcome"),
}


@attrs.frozen
class Span:
    kind: str  # step, tool, reconnect, or a dialect's own
    key: str
    label: str
    start: float  # seconds since the epoch
    end: float | None = None  # None while it lasts
    until: float | None = None  # for a reconnect: when the next request is due


class Timeline:
    def __init__(self) -> None:
        self.now = 0.0  # when the chunk in hand arrived
        self.spans: list[Span] = []
        self._open: dict[tuple[str, str], int] = {}

    def see(self, chunk: Any) -> None:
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
        if (index := self._open.pop((kind, key), None)) is not None:
            span = self.spans[index]
            self.spans[index] = Span(kind, key, span.label, span.start, self.now)

    def finish_all(self) -> None:
        for kind, key in list(self._open):
            self.finish(kind, key)
