"""Keeps sinks open from the first stream of a batch or tree to the last, or they would finish files in between."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any

from ssepipe.operators.core.tasks import finish
from ssepipe.operators.values.errors import UsageError
from ssepipe.sinks.targets import Target, real_path, sinks_for
from ssepipe.sinks.writing.shared import SharedSink

Into = Target | Sequence[Target] | None


def targets_of(into: Into) -> list[Any]:
    return list(into) if isinstance(into, list | tuple) else [] if into is None else [into]


def sinks_of(into: Into, source: object = None) -> list[Any]:
    targets = targets_of(into)
    if _path(source) and _path(source) in map(_path, targets):
        raise UsageError("into= names the file that the batch is read from: choose another")
    return sinks_for(targets)


def _path(target: object) -> str | None:
    return real_path(target) if isinstance(target, str | os.PathLike) else None


@contextlib.asynccontextmanager
async def held_open(sinks: Iterable[Any]) -> AsyncIterator[None]:
    held = contextlib.ExitStack()
    try:
        for sink in sinks:
            if isinstance(sink, SharedSink):
                held.enter_context(sink)
        yield
    finally:
        await finish([closing := asyncio.get_running_loop().run_in_executor(None, held.close)])
        closing.result()
