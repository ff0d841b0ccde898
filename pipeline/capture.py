"""Reads captures: the recorder's own, and event streams saved by other tools."""

import asyncio
import hashlib
import mmap
import os
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import attrs
import reactivex

from ssepipe.history import recorded_error
from ssepipe.operators import dialects, json_text
from ssepipe.operators.blocks import Blocks
from ssepipe.operators.dialects import Dialect
from ssepipe.operators.errors import ProtocolError, StreamError, UsageError
from ssepipe.operators.flow import Flow
from ssepipe.operators.info import StreamInfo
from ssepipe.operators.limits import LIMITS, Limits
from ssepipe.operators.notices import Responded
from ssepipe.pipe import Pipe
from ssepipe.recipe import Recipe
from ssepipe.sinks.recorder import FORMAT, MARK, MARK_LINE
from ssepipe.source import Emit, produced_by
from ssepipe.stream import Stream

FilePath = str | os.PathLike[str]
_READ_SIZE = 2**16
_SNIFF_SIZE = 4 * 2**20


class Replay(Stream):
    """A `Stream` of a capture's chunks. `capture` is its bytes, which `operators.frame()` takes in its place."""

    def __init__(self, recipe: Recipe, *, keep_chunks: bool) -> None:
        super().__init__(recipe, keep_chunks=keep_chunks)
        self.capture = recipe.source


def replay(
    path: FilePath,
    dialect: Dialect | str | None = None,
    *,
    keep_chunks: bool = False,
    limits: Limits = LIMITS,
) -> Replay:
    """The stream in a capture file; of several that the recorder appended, the last.

    Without `dialect`, it is told from the content.
    """
    chosen = dialects.named(dialect)
    try:
        start, info = _inspect(path)
        chosen = chosen or dialects.named(info.dialect)
    except StreamError as error:  # raised where all others are: from the stream
        failed = Recipe(source=reactivex.throw(error), dialect=dialects.AI_SDK, info=StreamInfo())
        return Replay(failed, keep_chunks=keep_chunks)
    assert chosen
    source = produced_by(partial(_produce, path, start, limits))
    info = attrs.evolve(info, dialect=chosen.name)
    return Replay(Recipe(source=source, dialect=chosen, info=info, limits=limits), keep_chunks=keep_chunks)


def from_file(path: FilePath, *, limits: Limits = LIMITS) -> Pipe[bytes]:
    """The bytes of a capture file, read no faster than they are consumed."""
    return produced_by(partial(_produce, path, 0, limits))


def _inspect(path: FilePath) -> tuple[int, StreamInfo]:
    """Where the stream begins, and what is known of it."""
    with _open(path) as file:
        if not os.fstat(file.fileno()).st_size:
            raise UsageError(f"the capture {path} is empty")
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            start = content.rfind(b"\n" + MARK + b"stream ") + 1
            line = content[start : content.find(b"\n", start)].removeprefix(b"\xef\xbb\xbf")
            if (mark := MARK_LINE.match(line)) and mark[1] == b"stream":
                return start, _recorded_info(_facts(mark[2]))
            dialect = _recognise(content[:_SNIFF_SIZE])
            # Named by its content, so that storing it twice stores it once.
            return 0, StreamInfo(stream_id=hashlib.sha256(content).hexdigest()[:32], dialect=dialect.name)


def _recognise(content: bytes) -> Dialect:
    for dialect in dialects.BUNDLED.values():
        if dialect.signature and re.search(dialect.signature, content):
            return dialect
    return dialects.NUMBERED if re.search(rb"[\r\n]id: ?\d+[\r\n]", content[:_READ_SIZE]) else dialects.AI_SDK


def _recorded_info(facts: dict[str, Any]) -> StreamInfo:
    if facts.get("format") != FORMAT:
        raise UsageError("the capture was recorded by a newer ssepipe")
    try:
        return StreamInfo.from_dict(facts["info"])
    except Exception:
        raise ProtocolError("the recorder's opening comment is damaged") from None


def _facts(text: bytes) -> dict[str, Any]:
    try:
        facts: dict[str, Any] = json_text.parse(text)
    except (ValueError, RecursionError):
        raise ProtocolError("a comment of the recorder's is damaged") from None
    return facts


async def _produce(path: FilePath, start: int, limits: Limits, emit: Emit[bytes], flow: Flow) -> None:
    flow.notify(Responded({}))
    for frames in _whole_frames(path, start, limits):
        await flow.gate.wait()
        at = 0
        for mark in MARK_LINE.finditer(frames) if MARK in frames else ():
            emit([frames[at : mark.start()]])
            at, facts = mark.end(), _facts(mark[2])
            if mark[1] == b"connection":
                flow.notify(Responded(facts["headers"], facts["accepted"], facts["afresh"]))
            elif mark[1] == b"end" and (error := recorded_error(**facts)):
                raise error
        emit([frames[at:]])
        await asyncio.sleep(0)


def _whole_frames(path: FilePath, start: int, limits: Limits) -> Iterator[bytes]:
    blocks = Blocks()
    with _open(path) as file:
        file.seek(start)
        while blocks.held_size <= limits.frame_size + 1 and (data := file.read(_READ_SIZE)):
            yield blocks.feed(data)
    yield blocks.held()


def _open(path: FilePath) -> Any:
    try:
        return open(path, "rb")
    except OSError as error:
        raise UsageError(f"cannot read the capture {path}: {error.strerror}") from None
