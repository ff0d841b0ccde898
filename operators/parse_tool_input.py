"""Makes a tool's input readable while it streams."""

from typing import Any

import attrs
from reactivex import compose

from ssepipe.operators import chunks as c
from ssepipe.operators.answer.message.partial_json import ABSENT, parse_partial
from ssepipe.operators.answer.message.parts import GrowingText
from ssepipe.operators.chunks.base import typed
from ssepipe.operators.core.stage import Operator, Stage, lift
from ssepipe.operators.one_answer import one_answer

# Parsing after every delta is quadratic. Past this many characters, an input must first grow by a share of its size.
_SMALL = 4096
_GROWTH = 1 / 32


@attrs.define
class PartialInput(c.Chunk):
    """A tool's input as far as it has come. Its last string or number may still grow.

    Attributes:
        tool_call_id: The id of the call.
        tool_name: The tool that is called.
        input: The value that the JSON so far describes.
    """

    type = "partial-input"
    tool_call_id: str
    tool_name: str
    input: Any


@attrs.define
class _Input:
    start: c.ToolInputStart
    text: GrowingText = attrs.Factory(GrowingText)
    size: int = 0
    parsed_size: int = 0

    def add(self, delta: str, out: list[c.Chunk]) -> None:
        self.text.pieces.append(delta)
        self.size += len(delta)
        due = self.size <= _SMALL or self.size >= self.parsed_size * (1 + _GROWTH)
        if due and not "\ud800" <= delta[-1:] <= "\udbff":  # half a character waits for the other half
            self.parse(out)

    def parse(self, out: list[c.Chunk]) -> None:
        if self.parsed_size < self.size:
            self.parsed_size, text = self.size, str(self.text)
            value = text if self.start.input_encoding == "text" else parse_partial(text)
            if value is not ABSENT:
                out.append(PartialInput(self.start.tool_call_id, self.start.tool_name, value, origin=self.start.origin))


class _Parser(Stage[c.Chunk, c.Chunk]):
    def __init__(self) -> None:
        self._open: dict[str, _Input] = {}

    def feed(self, chunks: list[c.Chunk], out: list[c.Chunk]) -> None:
        for chunk in chunks:
            out.append(chunk)
            if type(chunk) is not c.TextDelta:
                self._see(chunk, out)

    def _see(self, chunk: c.Chunk, out: list[c.Chunk]) -> None:
        match chunk:
            case c.ToolInputDelta() if chunk.tool_call_id in self._open:
                self._open[chunk.tool_call_id].add(typed(chunk.input_text_delta, str) or "", out)
            case c.ToolInputStart():
                self._open[chunk.tool_call_id] = _Input(chunk)
            case c.ToolInputAvailable() | c.ToolInputError():
                self._open.pop(chunk.tool_call_id, None)
            case c.Restarted() | c.ResetStep():
                self._open.clear()
            case c.Withdrawal():
                for kind, part_id in chunk.superseded():
                    if kind == "tool":
                        self._open.pop(part_id, None)

    def end(self, error: Exception | None, out: list[c.Chunk]) -> Exception | None:
        for unfinished in self._open.values():
            unfinished.parse(out)
        return error


def parse_tool_input() -> Operator[c.Chunk, c.Chunk]:
    """Pass every chunk on, and follow tool input deltas with a `PartialInput`.

    One follows each delta up to 4,096 characters, and from there each 3% of growth, so the total cost is linear.
    """
    return compose(one_answer(), lift(_Parser))
