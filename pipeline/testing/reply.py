"""A response as bytes, before any fault."""

import json

import attrs

from ssepipe.testing.builders import Chunk

DONE = b"data: [DONE]\n\n"
KEEPALIVE = b": keepalive\n\n"

_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


@attrs.define
class Progress:
    """How far an answer has been written, over all of its connections."""

    frames: int = 0
    whole: bool = False


@attrs.frozen
class Reply:
    frames: list[bytes]
    headers: dict[str, str]
    content_type: str = "text/event-stream"
    farewell: bytes = b""  # what a connection sends last when its lifetime is up
    progress: Progress = attrs.Factory(Progress)


def to_json(value: object) -> bytes:
    # Half a surrogate pair becomes a JSON escape, as it does in JavaScript.
    return _ENCODER.encode(value).encode(errors="backslashreplace")


def frame(chunk: Chunk | bytes, cursor: int | None = None) -> bytes:
    if isinstance(chunk, bytes):
        return chunk
    return (b"" if cursor is None else b"id: %d\n" % cursor) + b"data: %s\n\n" % to_json(chunk)
