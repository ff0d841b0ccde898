"""Keeps a batch's sinks open from its first stream to its last."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any

from ssepipe.operators.errors import SinkError, UsageError
from ssepipe.sinks.delivery import sink_error
from ssepipe.sinks.targets import Target, sink_for

Into = Target | Sequence[Target] | None


def targets_of(into: Into) -> list[Any]:
    return list(into) if isinstance(into, list | tuple) else [] if into is None else [into]


def sinks_for(into: Into, source: object = None) -> list[Any]:
    targets = targets_of(into)
    if _path(source) and _path(source) in map(_path, targets):
        raise UsageError("into= names the file that the batch is read from: choose another")
    return list({id(sink): sink for sink in map(sink_for, targets)}.values())


def _path(target: object) -> str | None:
    return os.path.realpath(os.path.expanduser(target)) if isinstance(target, str | os.PathLike) else None


@contextlib.asynccontextmanager
async def held_open(sinks: Iterable[Any]) -> AsyncIterator[None]:
    """Enter those that are context managers."""
    async with contextlib.AsyncExitStack() as stack:
        for sink in sinks:
            if isinstance(sink, contextlib.AbstractContextManager | contextlib.AbstractAsyncContextManager):
                await _call(sink, "enter")
                stack.push_async_callback(_call, sink, "exit", None, None, None)
        yield


async def _call(sink: Any, step: str, *arguments: None) -> None:
    try:
        if isinstance(sink, contextlib.AbstractAsyncContextManager):
            await getattr(sink, f"__a{step}__")(*arguments)
        else:
            await asyncio.to_thread(getattr(sink, f"__{step}__"), *arguments)
    except (UsageError, SinkError):
        raise
    except Exception as error:
        raise sink_error(sink, error) from error
