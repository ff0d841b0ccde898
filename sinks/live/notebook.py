"""A live view in a notebook's output area."""

import asyncio
import sys
import time
import uuid
from functools import cache
from importlib import resources
from typing import Any

from ssepipe.operators.answer.result import Result
from ssepipe.operators.state.assembler import Assembler
from ssepipe.operators.values.extras import needs_extra
from ssepipe.operators.values.info import StreamInfo
from ssepipe.sinks.live.watcher import Watcher
from ssepipe.sinks.render.html import to_html

_TICK = 0.8  # seconds; with `interval`, a quiet stream's clock and countdown move once a second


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
        self._id = uuid.uuid4()
        self._ticks: dict[str, asyncio.TimerHandle] = {}
        self._last: Result | None = None

    async def open(self, stream: StreamInfo) -> None:
        # The kernel finds the cell by context variables, which a coroutine has from its caller even through `wait`.
        self._draw_live(Assembler(info=stream).snapshot(), update=False)
        if shell := self._ipython.get_ipython():
            shell.events.register("post_run_cell", self._after_cell)

    def update(self, so_far: Result) -> None:
        self._draw_live(so_far, update=True)

    async def close(self, result: Result) -> None:
        await super().close(result)
        self._cancel_tick(result)
        self._publish(result, self._html(result, None), update=True)
        self._last = result

    def _after_cell(self, outcome: Any) -> None:
        """A cell that ends in the `Result` shows it by itself, so clear this view rather than show it twice."""
        self._ipython.get_ipython().events.unregister("post_run_cell", self._after_cell)
        if self._last and outcome and outcome.result is self._last:
            self._publish(self._last, "", update=True)

    def _draw_live(self, result: Result, *, update: bool) -> None:
        self._cancel_tick(result)
        self._publish(result, f"{self._html(result, time.time())}<script>{_script()}</script>", update=update)
        self._ticks[result.stream_id] = asyncio.get_running_loop().call_later(_TICK, self.repeat, result)

    def _cancel_tick(self, result: Result) -> None:
        if tick := self._ticks.pop(result.stream_id, None):
            tick.cancel()

    def _html(self, result: Result, now: float | None) -> str:
        return to_html(result, now=now, anchor=self._view_id(result))

    def _view_id(self, result: Result) -> str:
        """The same for every redraw, so that a clicked citation keeps its card."""
        return f"source-{uuid.uuid5(self._id, ascii(result.stream_id)).hex[:16]}"

    def _publish(self, result: Result, html: str, *, update: bool) -> None:
        bundle = {"text/html": html, "text/plain": repr(result)} if html else {"text/plain": ""}
        self._ipython.display.display(bundle, raw=True, display_id=self._view_id(result), update=update)


@cache
def _script() -> str:
    return resources.files(__package__).joinpath("clicks.js").read_text("ascii")
