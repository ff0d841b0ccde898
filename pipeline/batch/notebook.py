"""A batch's progress in a notebook."""

from typing import Any

from IPython.display import DisplayHandle

from ssepipe.batch.html import bar, block, notice
from ssepipe.batch.progress import Progress
from ssepipe.batch.summary import tally


class NotebookBar:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._handle: Any = DisplayHandle()  # type: ignore[no-untyped-call]
        self._drawn: dict[str, str] | None = None

    def draw(self) -> None:
        progress = self._progress
        text = progress.notice
        if text and progress.stopped and progress.over:
            text += " The rows so far are in the client's last_batch."
        html = bar(progress.counts, progress.size, progress.headline, progress.activity) + notice(text)
        bundle = {"text/html": block(html), "text/plain": f"{progress.headline} {tally(progress.counts)}"}
        if bundle != self._drawn:
            (self._handle.update if self._drawn else self._handle.display)(bundle, raw=True)
            self._drawn = bundle

    def close(self) -> None:
        self.draw()
