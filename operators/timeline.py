"""When things happened, as this client saw them."""

import attrs

from ssepipe.operators import chunks as c

_TOOL_BEGINS = (c.ToolInputStart, c.ToolInputAvailable)
_TOOL_ENDS = (c.ToolOutputAvailable, c.ToolOutputError, c.ToolOutputDenied, c.ToolInputError)


@attrs.frozen
class Span:
    kind: str  # step, tool, reconnect, or a dialect's own
    key: str
    label: str
    start: float  # seconds since the epoch
    end: float | None = None  # None while it lasts


class Timeline:
    def __init__(self) -> None:
        self.now = 0.0  # when the chunk in hand arrived
        self.spans: list[Span] = []
        self._open: dict[tuple[str, str], int] = {}

    def see(self, chunk: c.Chunk) -> None:
        if isinstance(chunk, c.StartStep | c.FinishStep):
            self.finish("step")
            if isinstance(chunk, c.StartStep):
                self.begin("step")
        elif isinstance(chunk, _TOOL_BEGINS):
            self.begin("tool", chunk.tool_call_id, chunk.tool_name)
        elif isinstance(chunk, _TOOL_ENDS) and not getattr(chunk, "preliminary", False):
            self.finish("tool", chunk.tool_call_id)
        elif isinstance(chunk, c.Withdrawal):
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
