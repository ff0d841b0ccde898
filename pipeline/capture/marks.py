"""The recorder's comments. They decide what a replay gives, so a damaged one is an error."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import msgspec

from ssepipe.capture.frames import json_object
from ssepipe.capture.head import between_responses
from ssepipe.operators import Assembler
from ssepipe.operators.core.notices import Responded
from ssepipe.operators.values.errors import ProtocolError, UsageError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.status import Status
from ssepipe.sinks.files.recorder import FORMAT, MARK
from ssepipe.stream.history import recorded_error

T = TypeVar("T")
_MARK_LINE = re.compile(rb"^" + MARK + rb"(\S*) ?(.*)", re.MULTILINE)


class _Version(msgspec.Struct):
    format: int


class _Opening(msgspec.Struct):
    info: dict[str, Any]


class _Connection(msgspec.Struct):
    headers: dict[str, str]
    accepted: bool
    afresh: bool
    asked: bool | None = None  # the first recorder did not note it


class _End(msgspec.Struct):
    status: Status
    error: str | None
    error_code: str | None


def openings(frames: bytes) -> Iterator[tuple[int, bytes]]:
    """Where each recorded stream in `frames` opens, and its comment's JSON."""
    return ((mark.start(), mark[2]) for mark in _marks(frames) if mark[1] == b"stream")


def _marks(frames: bytes) -> Iterable[re.Match[bytes]]:
    return _MARK_LINE.finditer(frames) if MARK in frames else ()


def recorded_info(text: bytes) -> StreamInfo:
    if _read(text, _Version).format > FORMAT:
        raise UsageError("the capture was recorded by a newer ssepipe")
    fields = _read(text, _Opening).info
    try:
        info = StreamInfo.from_dict(fields)
        Assembler(info=info).snapshot()  # tries out the earlier sources and message that it may carry
    except Exception:
        raise _damaged() from None
    return info


class Marks:
    """Reads the comments of one stream. `recorded` is its info, or None for a capture that another tool saved."""

    def __init__(self, recorded: StreamInfo | None) -> None:
        self._recorded = recorded is not None
        self._question_is_next = recorded is not None and recorded.question is not None

    def split(self, frames: bytes) -> Iterator[bytes | Responded]:
        """The frames, and a notice where each connection begins. Raises the error that ended the stream."""
        at = 0
        for mark in _marks(frames):
            yield frames[at : mark.start()]
            at, kind = mark.end(), mark[1]
            if kind == b"connection":
                yield self._responded(_read(mark[2], _Connection))
            elif kind == b"end":
                end = _read(mark[2], _End)
                if error := recorded_error(end.status, end.error, end.error_code):
                    raise error
            elif self._recorded and kind != b"stream":  # in others' captures it is the service's own comment
                raise _damaged()
        yield from [frames[at:]] if self._recorded else between_responses(frames[at:])

    def _responded(self, connection: _Connection) -> Responded:
        asked = self._question_is_next or connection.afresh if connection.asked is None else connection.asked
        self._question_is_next &= not connection.accepted
        return Responded(connection.headers, connection.accepted, connection.afresh, asked)


def _read(text: bytes, shape: type[T]) -> T:
    try:
        return msgspec.convert(json_object(text), shape)
    except (msgspec.ValidationError, UnicodeError):
        raise _damaged() from None


def _damaged() -> ProtocolError:
    return ProtocolError(f"one of the recorder's comments, the lines that start with '{MARK.decode()}', is damaged")
