"""How a command ends: its exit code, and a line on stderr."""

import re
import sys
from collections.abc import Callable, Coroutine
from enum import IntEnum
from typing import Any, NoReturn

import typer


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


def say(message: str) -> None:
    from ssepipe.operators.errors import printable

    print("ssepipe:", printable(message), file=sys.stderr)


def run(command: Callable[[], Coroutine[Any, Any, Exit]]) -> NoReturn:
    import asyncio

    from ssepipe.operators.errors import StreamError

    try:
        code = asyncio.run(command())
        sys.stdout.flush()
    except (StreamError, OSError) as error:
        code = _report(error)
    raise typer.Exit(code)


def _report(error: Exception) -> Exit:
    from ssepipe.operators.errors import SinkError, StreamError, UsageError

    if isinstance(error, BrokenPipeError) or isinstance(error.__cause__, BrokenPipeError):
        return Exit.PIPE_CLOSED
    if not isinstance(error, StreamError):
        say(f"cannot write the output: {getattr(error, 'strerror', error)}")
        return Exit.SINK_FAILED
    say(re.sub(r"pass \w+= or ", "", str(error)))  # advice for callers in Python
    if isinstance(error, UsageError):
        return Exit.USAGE
    return Exit.SINK_FAILED if isinstance(error, SinkError) else Exit[error.status.name]
