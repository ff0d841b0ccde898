"""A capture as a stream, or as bytes."""

import asyncio
import logging
from functools import cache, partial
from typing import Any

import attrs
import reactivex
from reactivex import Observable

from ssepipe.bridge.source import Emit, produced_by
from ssepipe.capture.file import CaptureFile, Origin
from ssepipe.capture.frames import whole_frames
from ssepipe.capture.head import Head, read_head
from ssepipe.capture.marks import Marks
from ssepipe.capture.survey import Section, survey
from ssepipe.operators.core.context import Context
from ssepipe.operators.core.notices import ReadingFile, Responded
from ssepipe.operators.dialects import Dialect
from ssepipe.operators.protocol import registry
from ssepipe.operators.values.errors import StreamError, UsageError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.limits import LIMITS, Limits
from ssepipe.stream.pipe import Pipe
from ssepipe.stream.spec import Recorded, StreamSpec
from ssepipe.stream.stream import Stream

_log = logging.getLogger("ssepipe")


class Replay(Stream):
    """A `Stream` of a capture's chunks. `capture` is its bytes, which `operators.frame()` takes in its place."""

    def __init__(self, capture: Observable[bytes], *, keep_chunks: bool, **spec: Any) -> None:
        super().__init__(StreamSpec(source=Recorded(capture), **spec), keep_chunks=keep_chunks)
        self.capture = capture


def replay(
    path: Origin,
    dialect: Dialect | str | None = None,
    *,
    stream_id: str | None = None,
    keep_chunks: bool = False,
    limits: Limits = LIMITS,
) -> Replay:
    """The stream in a capture. A pipe or an open file is read to its end at once.

    Args:
        path: A path, or a file opened in binary mode.
        dialect: Without one, it is told from the content.
        stream_id: Chooses among several streams that the recorder appended. Without it, the last is read, and the
            `ssepipe` logger warns of the others.
        keep_chunks: Keeps the chunks, for late consumers and the `chunks` table.
        limits: Bounds on the capture's frames.
    """
    chosen = registry.named(dialect)
    try:
        file = CaptureFile(path)
        head, found = survey(file, limits)
        if stream_id is not None and stream_id not in found:
            raise UsageError(f"the capture {file.name} holds no stream {stream_id!r}")
        if stream_id is None and len(found) > 1:
            _log.warning(
                "the capture %s holds %d streams: reading the last; choose with stream_id=", file.name, len(found)
            )
        return _replay(file, head, found[stream_id or next(reversed(found))], chosen, keep_chunks, limits)
    except StreamError as error:  # raised where all others are: from the stream
        return Replay(reactivex.throw(error), keep_chunks=keep_chunks)


def replay_all(file: CaptureFile, dialect: Dialect | None) -> list[Replay]:
    """Each of a capture's streams. A file that is no capture is refused at once, before any sink is opened."""
    head, found = survey(file, LIMITS)
    return [_replay(file, head, section, dialect, False, LIMITS) for section in found.values()]


def _replay(
    file: CaptureFile, head: Head, section: Section, dialect: Dialect | None, keep_chunks: bool, limits: Limits
) -> Replay:
    chosen = dialect or registry.named(section.info.dialect)
    assert chosen
    # The ids that headers gave come again with each connection, and change if the question was asked again.
    ids = attrs.evolve(section.info.ids, **dict.fromkeys(chosen.id_headers))
    source = produced_by(partial(_produce, file, head, section, limits))
    return Replay(
        source, keep_chunks=keep_chunks, dialect=chosen, info=attrs.evolve(section.info, ids=ids), limits=limits
    )


def from_file(path: Origin, *, limits: Limits = LIMITS) -> Pipe[bytes]:
    """The bytes of a capture's frames, read no faster than they are consumed."""
    opened = cache(partial(CaptureFile, path))  # once, since a pipe cannot be read again

    async def produce(emit: Emit[bytes], context: Context) -> None:
        file = opened()
        await _produce(file, read_head(next(file.reads(), b"")), Section(StreamInfo()), limits, emit, context)

    return Pipe(produced_by(produce).connect)


async def _produce(
    file: CaptureFile, head: Head, section: Section, limits: Limits, emit: Emit[bytes], context: Context
) -> None:
    if head.headers or not head.accepted:  # else nothing tells where its connections begin
        context.notify(Responded(head.headers, head.accepted))
    if not head.accepted:
        from ssepipe.http.refusal import refusal  # only here, since it loads aiohttp

        raise refusal(head.status, next(file.reads(head.size), b""))
    context.notify(ReadingFile())
    marks, at = Marks(section.info if section.recorded else None), 0
    for frames in whole_frames(file.reads(head.size), limits):
        wanted, at = frames[max(section.start - at, 0) : section.stop - at], at + len(frames)
        await context.gate.wait()
        for piece in marks.split(wanted):
            context.notify(piece) if isinstance(piece, Responded) else emit([piece])
        if at >= section.stop:
            return
        await asyncio.sleep(0)
