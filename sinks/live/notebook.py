"""A live view in a notebook's output area."""

import sys
import uuid
from typing import Any

from ssepipe.operators.answer.result import Result
from ssepipe.operators.state.assembler import Assembler
from ssepipe.operators.values.extras import needs_extra
from ssepipe.operators.values.info import StreamInfo
from ssepipe.sinks.live.watcher import Watcher
from ssepipe.sinks.render.html import to_html


def in_kernel() -> bool:
    """Whether output goes to a notebook, which IPython in a terminal is not."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class Notebook(Watcher):
    """Shows each stream in the cell that starts it, and updates it in place. It needs no widgets."""

    interval = 0.2

    def __init__(self) -> None:
        super().__init__()
        with needs_extra("jupyter"):
            import IPython.display
        self._ipython: Any = IPython
        self._id = uuid.uuid4().hex
        self._last: Result | None = None

    async def open(self, stream: StreamInfo) -> None:
        # The kernel finds the cell by context variables, which a coroutine has from its caller even through `wait`.
        self._draw(Assembler(info=stream).snapshot(), live=True, update=False)
        if shell := self._ipython.get_ipython():
            shell.events.register("post_run_cell", self._after_cell)

    def look(self, so_far: Result) -> None:
        self._draw(so_far, live=True)

    async def close(self, result: Result) -> None:
        await super().close(result)
        self._draw(result, live=False)
        self._last = result

    def _after_cell(self, outcome: Any) -> None:
        """A cell that ends in the `Result` shows it by itself, so give way rather than show it twice."""
        self._ipython.get_ipython().events.unregister("post_run_cell", self._after_cell)
        if self._last and outcome and outcome.result is self._last:
            self._publish(self._last, {"text/plain": ""}, update=True)

    def _draw(self, result: Result, *, live: bool, update: bool = True) -> None:
        self._publish(result, {"text/html": to_html(result, live=live), "text/plain": repr(result)}, update=update)

    def _publish(self, result: Result, bundle: dict[str, str], *, update: bool) -> None:
        self._ipython.display.display(bundle, raw=True, display_id=f"{self._id}/{result.stream_id}", update=update)
