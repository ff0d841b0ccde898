"""A live view in a notebook's output area."""

import contextvars
import sys
from typing import Any

from ssepipe.operators.assembler import Assembler
from ssepipe.operators.exports.html import to_html
from ssepipe.operators.extras import needs_extra
from ssepipe.operators.info import StreamInfo
from ssepipe.operators.result import Result
from ssepipe.sinks.watcher import Watcher


def in_kernel() -> bool:
    """Whether output goes to a notebook, which IPython in a terminal is not."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class Notebook(Watcher):
    """Shows each stream in the cell that made this sink, and updates it in place. It needs no widgets."""

    interval = 0.2

    def __init__(self) -> None:
        super().__init__()
        with needs_extra("jupyter"):
            import IPython.display
        ipython: Any = IPython
        self._display, self._shell = ipython.display.display, ipython.get_ipython()
        # The kernel tells cells apart by context, and the stream may run in another thread's or an earlier cell's.
        self._cell = contextvars.copy_context()
        self._views: dict[str, Any] = {}
        self._last: tuple[Result, Any] | None = None
        if self._shell:
            self._shell.events.register("post_run_cell", self._after_cell)

    async def open(self, stream: StreamInfo) -> None:
        waiting = Assembler(info=stream).snapshot()
        self._views[stream.stream_id] = self._publish(_bundle(waiting, live=True), display_id=True).display_id

    def look(self, so_far: Result) -> None:
        self._publish(_bundle(so_far, live=True), display_id=self._views[so_far.stream_id], update=True)

    async def close(self, result: Result) -> None:
        await super().close(result)
        view = self._views.pop(result.stream_id)
        self._publish(_bundle(result, live=False), display_id=view, update=True)
        self._last = result, view

    def _after_cell(self, outcome: Any) -> None:
        """A cell that ends in the `Result` shows it by itself, so give way rather than show it twice."""
        self._shell.events.unregister("post_run_cell", self._after_cell)
        if self._last and outcome and outcome.result is self._last[0]:
            self._publish({"text/plain": ""}, display_id=self._last[1], update=True)

    def _publish(self, bundle: dict[str, str], **options: Any) -> Any:
        return self._cell.copy().run(self._display, bundle, raw=True, **options)


def _bundle(result: Result, *, live: bool) -> dict[str, str]:
    return {"text/html": to_html(result, live=live), "text/plain": repr(result)}
