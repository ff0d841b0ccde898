"""Shows a batch's progress in a notebook or on a terminal. Elsewhere, what must not go unsaid is logged."""

import asyncio
import contextlib
import logging
import sys
from collections.abc import Iterator
from typing import Protocol

from ssepipe.batch.progress import Progress

_log = logging.getLogger("ssepipe")
_EVERY = 0.25  # seconds


class View(Protocol):
    def draw(self) -> None: ...
    def close(self) -> None: ...


class _LogLines:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._told = False

    def draw(self) -> None:
        if self._progress.interrupted and self._progress.running and not self._told:
            self._told = True
            _log.warning("%s", self._progress.notice)

    def close(self) -> None:
        if (progress := self._progress).from_store:
            level = logging.WARNING if progress.shown else logging.INFO
            _log.log(level, "%d of %d rows came from the store", progress.from_store, progress.counts.total())


@contextlib.contextmanager
def showing(progress: Progress) -> Iterator[None]:
    view = _view_here(progress)
    timer: asyncio.Handle

    def draw() -> None:
        nonlocal timer
        timer = asyncio.get_running_loop().call_later(_EVERY, draw)
        view.draw()

    timer = asyncio.get_running_loop().call_soon(draw)
    try:
        yield
    finally:
        timer.cancel()
        progress.over = True
        view.close()


def _view_here(progress: Progress) -> View:
    from ssepipe.sinks.live.notebook import in_kernel

    if progress.shown and in_kernel():
        from ssepipe.batch.notebook import NotebookBar

        return NotebookBar(progress)
    if progress.shown and sys.stderr and sys.stderr.isatty():
        from ssepipe.batch.terminal import TerminalBar

        return TerminalBar(progress)
    return _LogLines(progress)
