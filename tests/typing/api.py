"""The types that a user's checker must see. This file is checked, never run.

A line that must be refused has an ignore comment, and both checkers report one that is not needed.
"""

from typing import Any, TypeGuard, assert_type

from reactivex import operators as ops

import ssepipe
from ssepipe import Chunk, Frame, Pipe, Result, TextDelta
from ssepipe import operators as op


def is_text(chunk: Chunk) -> TypeGuard[TextDelta]:
    return isinstance(chunk, TextDelta)


def type_of(chunk: Chunk) -> str:
    return chunk.type


async def size(text: str) -> int:
    return len(text)


async def items_keep_their_type(stream: ssepipe.Stream) -> None:
    async for chunk in stream:
        assert_type(chunk, Chunk)
    async for name in stream.map(lambda chunk: chunk.type).distinct().take(3):
        assert_type(name, str)
    for delta in stream.filter(is_text).map(lambda chunk: chunk.delta):
        assert_type(delta, str)
    assert_type(stream.pipe(ops.map(type_of), op.map_async(size)), Pipe[int])
    assert_type(stream.pipe(op.sentences()), Pipe[op.Sentence | op.SentencesWithdrawn])
    assert_type(stream.pipe(op.snapshots(every=0.1)), Pipe[Result])
    assert_type(await stream.pipe(op.redact("x", "y"), op.assemble()), Result)
    assert_type(await stream.pipe(op.redact("x", "y")).into("runs.sqlite"), Result)
    assert_type(await stream.map(type_of).count(), int)
    assert_type((await stream.result()).to_dict(), dict[str, Any])


async def a_pipeline_by_hand(url: str) -> None:
    frames = ssepipe.from_http(url).pipe(op.frame(), op.reconnect_on_eof(), op.dedupe_by_cursor())
    assert_type(frames, Pipe[Frame])
    chunks = ssepipe.from_http(url).pipe(op.frame(), op.decode(), op.reconnect_on_eof(), op.dedupe_by_cursor())
    assert_type(await chunks.pipe(op.resolve_citations(), op.assemble()), Result)
    assert_type(ssepipe.replay("x.sse").pipe(op.frame()), Pipe[Frame])


def operators_in_the_wrong_place(stream: ssepipe.Stream, url: str) -> None:
    stream.pipe(op.frame())  # type: ignore
    ssepipe.from_http(url).pipe(op.decode())  # type: ignore
    stream.pipe(op.assemble(), op.sentences())  # type: ignore
    stream.pipe(op.map_async(size))  # type: ignore
