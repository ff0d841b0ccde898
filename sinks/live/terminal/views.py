"""The two layouts: the end of a running answer, and the whole of a finished one."""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.segment import Segment, SegmentLines
from rich.spinner import Spinner
from rich.text import Text

from ssepipe.operators.answer.message.values import ToolCall
from ssepipe.operators.answer.result import Result
from ssepipe.sinks.live.terminal import footer
from ssepipe.sinks.live.terminal.transcript import Item, Reasoning, Transcript, items_of
from ssepipe.sinks.render.caveats import end_warning
from ssepipe.sinks.render.plain import one_line
from ssepipe.sinks.render.references import references

_MAX_WIDTH = 100  # columns; longer lines are hard to read
_LISTED_WHILE_LIVE = 4
Lines = list[list[Segment]]


class Finished:
    def __init__(self, result: Result) -> None:
        self._result = result

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        result, numbered = self._result, references(self._result)
        transcript = Transcript(result, numbered)
        suggestions = [Text.assemble(("› ", "cyan"), one_line(question)) for question in result.suggestions]
        blocks = [
            *_drawn(transcript, items_of(result)),
            Text(cut, "bold yellow") if (cut := end_warning(result)) else Group(),
            *transcript.attachments(),
            *footer.workers(result),
            *footer.reference_list(numbered),
            Group(Text("You could ask", "bold"), *suggestions) if suggestions else Group(),
            Group(*footer.reconnects(result), *footer.verdict(result)),
        ]
        yield SegmentLines(_stacked(console, blocks), new_lines=True)


class Running:
    """Laid out once for each `update`, and then cheap to draw as often as the spinner turns."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._lines: Lines = []
        self._spinner = Spinner("dots", style="cyan")
        self._activity: Callable[[float], Text] = lambda now: Text("Connecting", "cyan")

    def update(self, result: Result) -> None:
        width, height = self._console.size
        numbered = references(result)
        transcript = Transcript(result, numbered, longest=min(width, _MAX_WIDTH) * height)
        listed = min(_LISTED_WHILE_LIVE, max(height // 8, 1))
        blocks = [
            *_drawn(transcript, items_of(result)[-height:]),
            *transcript.attachments(),
            *footer.workers(result, listed),
            *footer.reference_list(numbered, listed),
            Group(*footer.reconnects(result, live=True)),
        ]
        lines: Lines = []
        while blocks and len(lines) <= height:
            above = _stacked(self._console, [blocks.pop()])
            lines = [*above, [], *lines] if above and lines else above or lines
        self._lines, self._activity = lines, footer.activity(result)

    def draw(self, height: int) -> RenderableType:
        """No more than `height` lines: what scrolls off the screen could not be withdrawn."""
        lines = self._lines
        if len(lines) >= height:
            lines = [[Segment("⋮")], *lines[len(lines) - height + 2 :]][: height - 1]
        turn = self._spinner.render(self._console.get_time())
        assert isinstance(turn, Text)
        status = Text.assemble(turn, " ", self._activity(time.time()), no_wrap=True, overflow="ellipsis")
        return Group(SegmentLines(lines, new_lines=True), status)


def _drawn(transcript: Transcript, items: list[Item]) -> Iterator[RenderableType]:
    """Consecutive one-line notes are grouped, with no blank line between them."""
    for are_notes, neighbours in groupby(items, lambda item: isinstance(item, ToolCall | Reasoning)):
        drawn = map(transcript.draw, neighbours)
        yield from [Group(*drawn)] if are_notes else drawn


def _stacked(console: Console, blocks: Iterable[RenderableType]) -> Lines:
    """The blocks' lines, with a blank one between them."""
    options = console.options.update_width(min(console.width, _MAX_WIDTH))
    lines: Lines = []
    for block in blocks:
        if own := console.render_lines(block, options, pad=False):
            lines += [[], *own] if lines else own
    return lines
