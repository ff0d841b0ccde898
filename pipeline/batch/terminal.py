"""A batch's progress on a terminal."""

import sys

from rich.console import Console
from rich.live import Live
from rich.text import Text

from ssepipe.batch.progress import Progress
from ssepipe.operators.values.status import Status

_WIDTH = 40
_COLOURS = {
    Status.COMPLETED: "green",
    Status.DECLINED: "blue",
    Status.FAILED: "red",
    Status.CANCELLED: "magenta",
    Status.INCOMPLETE: "yellow",
}


class TerminalBar:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        # What is printed meanwhile goes above the bar, but a piped stdout must stay where it is going.
        self._live = Live(console=Console(stderr=True), auto_refresh=False, redirect_stdout=sys.stdout.isatty())
        self._live.start()

    def draw(self) -> None:
        progress, bar, counts, done = self._progress, Text(), [], 0
        for status, colour in _COLOURS.items():
            if count := progress.counts[status]:
                done += count
                bar.append("━" * (done * _WIDTH // progress.size - len(bar)), colour)
                counts.append(Text(f"{count:,} {status}", colour))
        bar.append("─" * (_WIDTH - len(bar)), "dim")
        lines = [
            Text.assemble(bar, " ", (progress.headline, "bold"), "  ", (progress.activity, "dim")),
            Text(" · ").join(counts),
            Text(progress.notice or "", "yellow"),
        ]
        self._live.update(Text("\n").join(filter(None, lines)), refresh=True)

    def close(self) -> None:
        self.draw()
        self._live.stop()
