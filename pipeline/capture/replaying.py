"""A capture as a stream, or as bytes."""

import asyncio
from functools import cache, partial

import attrs
import reactivex

from ssepipe.bridge.source import Emit, produced_by
from ssepipe.capture.file import CaptureFile, Origin
from ssepipe.capture.frames import whole_frames
from ssepipe.capture.head import Head, read_head
from ssepipe.capture.marks import between_marks
from ssepipe.capture.survey import survey
from ssepipe.operators import dialects
from ssepipe.operators.core.context import Flow
from ssepipe.operators.core.notices import Responded
from ssepipe.operators.dialects import Dialect
from ssepipe.operators.values.errors import StreamError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.limits import LIMITS, Limits
from ssepipe.stream.pipe import Pipe
from ssepipe.stream.spec import Recipe
from ssepipe.stream.stream import Stream


class Replay(Stream):
    """A `Stream` of a capture's chunks. `capture` is its bytes, which `operators.frame()` takes in its place."""

    def __init__(self, recipe: Recipe, *, keep_chunks: bool) -> None:
        super().__init__(recipe, keep_chunks=keep_chunks)
        self.capture = recipe.source


def replay(
    path: Origin,
    dialect: Dialect | str | None = None,
    *,
    keep_chunks: bool = False,
    limits: Limits = LIMITS,
) -> Replay:
    """The stream in a capture; of several that the recorder appended, the last.

    Without `dialect`, it is told from the content. A pipe or an open file is read to its end at once.
    """
    chosen = dialects.named(dialect)
    try:
        return checked_replay(CaptureFile(path), chosen, keep_chunks=keep_chunks, limits=limits)
    except StreamError as error:  # raised where all others are: from the stream
        failed = Recipe(source=reactivex.throw(error), dialect=dialects.AI_SDK, info=StreamInfo())
        return Replay(failed, keep_chunks=keep_chunks)


def checked_replay(
    file: CaptureFile, dialect: Dialect | None, *, keep_chunks: bool = False, limits: Limits = LIMITS
) -> Replay:
    """Like `replay`, but a file that is no capture is refused at once, before any sink is opened."""
    found = survey(file, limits)
    chosen = dialect or dialects.named(found.info.dialect)
    assert chosen
    source = produced_by(partial(_produce, file, found.head, found.recorded_at, limits))
    info = attrs.evolve(found.info, dialect=chosen.name)
    return Replay(Recipe(source=source, dialect=chosen, info=info, limits=limits), keep_chunks=keep_chunks)


def from_file(path: Origin, *, limits: Limits = LIMITS) -> Pipe[bytes]:
    """The bytes of a capture's frames, read no faster than they are consumed."""
    opened = cache(partial(CaptureFile, path))  # once, since a pipe cannot be read again

    async def produce(emit: Emit[bytes], flow: Flow) -> None:
        file = opened()
        await _produce(file, read_head(next(file.reads(), b"")), None, limits, emit, flow)

    return produced_by(produce)


async def _produce(
    file: CaptureFile, head: Head, recorded_at: int | None, limits: Limits, emit: Emit[bytes], flow: Flow
) -> None:
    flow.notify(Responded(head.headers, head.accepted))
    if not head.accepted:
        from ssepipe.http.refusal import refusal  # only here, since it loads aiohttp

        raise refusal(head.status, next(file.reads(head.size), b""))
    to_skip = recorded_at or 0
    for frames in whole_frames(file.reads(head.size), limits):
        wanted, to_skip = frames[to_skip:], max(to_skip - len(frames), 0)
        await flow.gate.wait()
        for piece in between_marks(wanted, recorded=recorded_at is not None):
            flow.notify(piece) if isinstance(piece, Responded) else emit([piece])
        await asyncio.sleep(0)
