"""Keeps an interrupt in a notebook to one line."""

import asyncio
import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def brief_interrupt() -> Iterator[None]:
    """Have IPython print a sentence for an interrupt, in place of a traceback through this library and asyncio.

    The exception is raised as ever, so the cell and those queued after it still stop.
    """
    try:
        yield
    except (asyncio.CancelledError, KeyboardInterrupt) as interrupt:
        vars(interrupt)["_render_traceback_"] = _sentence
        raise


def _sentence() -> list[str]:
    return ["Interrupted: ssepipe has stopped reading."]
