"""How a command ends: its exit code, and a line on stderr."""

import re
import signal
import sys
from collections.abc import Callable, Coroutine
from enum import IntEnum
from typing import Any, NoReturn

import typer

_ARGUMENT = re.compile(r"\b(column|id_column|sheet|separator|encoding|again|into|repeats|case_column)=(?=(')?)")


class Exit(IntEnum):
    """Each status has a member of the same name."""

    COMPLETED = 0
    FAILED = 1
    USAGE = 2
    INCOMPLETE = 3
    CANCELLED = 4
    DECLINED = 5
    SINK_FAILED = 6
    INTERRUPTED = 130
    PIPE_CLOSED = 141
    TERMINATED = 143


def say(message: str) -> None:
    from ssepipe.operators.values.errors import printable

    print("ssepipe:", printable(message), file=sys.stderr)


def run(command: Callable[[], Coroutine[Any, Any, Exit]]) -> NoReturn:
    import asyncio

    run_blocking(lambda: asyncio.run(_until_terminated(command())))


def run_blocking(command: Callable[[], Exit]) -> NoReturn:
    import asyncio

    from ssepipe.operators.values.errors import StreamError

    try:
        code = command()
        sys.stdout.flush()
    except asyncio.CancelledError:
        code = Exit.TERMINATED
    except (StreamError, OSError) as error:
        code = _report(error)
    raise typer.Exit(code)


async def _until_terminated(work: Coroutine[Any, Any, Exit]) -> Exit:
    """SIGTERM cancels the work as Ctrl-C does, so that sinks are flushed and the cursor comes back."""
    import asyncio

    task = asyncio.ensure_future(work)
    before = signal.signal(signal.SIGTERM, lambda *_: task.get_loop().call_soon_threadsafe(task.cancel))
    try:
        return await task
    finally:
        signal.signal(signal.SIGTERM, before)


def in_terms_of_options(advice: str) -> str:
    """The library's advice names arguments, which here are options or do not exist."""
    advice = re.sub(r"pass \w+= or (?=set)|, or pass your own as \w+=", "", advice)
    advice = advice.replace("header=False", "--no-header").replace("option_columns=", "--option-column ")
    advice = re.sub(r"\b(again|relabel)=True", r"--\1", advice)
    return _ARGUMENT.sub(lambda found: f"--{found[1].replace('_', '-')}{' ' if found[2] else ''}", advice)


def _report(error: Exception) -> Exit:
    from ssepipe.operators.values.errors import SinkError, StreamError, UsageError

    if isinstance(error, BrokenPipeError) or isinstance(error.__cause__, BrokenPipeError):
        return Exit.PIPE_CLOSED
    if not isinstance(error, StreamError):
        say(f"cannot write the output: {getattr(error, 'strerror', error)}")
        return Exit.SINK_FAILED
    if isinstance(error, UsageError):
        say(in_terms_of_options(str(error)))
        return Exit.USAGE
    say(str(error))
    return Exit.SINK_FAILED if isinstance(error, SinkError) else Exit[error.status.name]
