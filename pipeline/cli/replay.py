"""`ssepipe replay`."""

import asyncio
import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, cast

from rich.console import Console
from rich.live import Live

from ssepipe.capture.file import CaptureFile, GrowingFile
from ssepipe.capture.replaying import replay_all
from ssepipe.cli.answers import Output, show
from ssepipe.cli.draft import StoredDraft
from ssepipe.cli.exits import Exit
from ssepipe.operators.answer.result import Result
from ssepipe.operators.dialects import Dialect
from ssepipe.operators.protocol import registry
from ssepipe.operators.values.errors import StreamError, UsageError
from ssepipe.sinks.live.terminal.views import Running
from ssepipe.sinks.live.watcher import IDLE_PER_WORK

_TICK = 0.02  # seconds
_FIRST_PREVIEW = 0.25  # long enough for a saved file to be piped in whole
_PREVIEW_INTERVAL = 0.08
_WAIT_AFTER_END = 1.0  # for what follows the end of a run on a connection that stays open


async def replay_capture(capture: str, name: str | None, output: Output, into: list[str] | None) -> Exit:
    dialect = registry.named(name)
    if capture != "-" or sys.stdin.seekable():
        saved = CaptureFile(sys.stdin.buffer if capture == "-" else capture)
        return await _show_all(saved, dialect, output, into)
    file = GrowingFile(cast(Any, sys.stdin.buffer).raw)
    draft = StoredDraft(file, into)
    try:
        with _preview(shown=output is Output.VIEW) as preview:
            await _follow(file, dialect, preview, draft)
    except asyncio.CancelledError:
        with contextlib.suppress(UsageError):  # nothing had come
            async with draft.replaced():
                await _show_all(file, dialect, output, into)
        raise
    async with draft.replaced():
        return await _show_all(file, dialect, output, into)


async def _show_all(file: CaptureFile, dialect: Dialect | None, output: Output, into: list[str] | None) -> Exit:
    """The exit status is that of the first stream that is not completed."""
    exits = [await show(stream, output, into) for stream in replay_all(file, dialect)]
    return next(filter(None, exits), Exit.COMPLETED)


async def _follow(
    file: GrowingFile, dialect: Dialect | None, preview: Callable[[Result], None], draft: StoredDraft
) -> None:
    """Read until the pipe or its run ends. Each preview starts over, since later frames may reveal the dialect."""
    seen, run_ended, next_preview = 0, False, time.monotonic() + _FIRST_PREVIEW
    while not file.ended:
        await asyncio.sleep(_TICK)
        if time.monotonic() < next_preview:
            continue
        if file.size > seen:
            seen, began = file.size, time.thread_time()
            with contextlib.suppress(StreamError):  # too little has arrived to recognise the dialect
                preview(so_far := await replay_all(file, dialect)[-1].result(check=False))
                await draft.keep_up(so_far, dialect)
                run_ended = bool(so_far.run and so_far.run.ended)
            delay = _WAIT_AFTER_END if run_ended else _PREVIEW_INTERVAL
            next_preview = time.monotonic() + max(delay, IDLE_PER_WORK * (time.thread_time() - began))
        elif run_ended:
            return


@contextlib.contextmanager
def _preview(*, shown: bool) -> Iterator[Callable[[Result], None]]:
    if not shown:
        yield lambda _: None
        return
    view = Running(console := Console())
    with Live(
        console=console, get_renderable=lambda: view.draw(console.height - 1), transient=True, refresh_per_second=12
    ):
        yield view.update
