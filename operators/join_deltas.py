"""Joins the text deltas of one read into one frame, when only the `Result` is wanted.

Most of a stream is such deltas, and every later stage is then spared them.
"""

from typing import Self

import msgspec

from ssepipe.operators.chunks import TextDelta
from ssepipe.operators.core.context import Flow
from ssepipe.operators.core.stage import Operator, Stage, lift
from ssepipe.operators.frame import Frame
from ssepipe.operators.values import json_text


class _BareDelta(msgspec.Struct, gc=False):
    """Only what is surely nothing but more text fits this. All else is left for `decode` to judge."""

    type: str
    id: str
    delta: str
    providerMetadata: None = None


_parse_bare_delta = msgspec.json.Decoder(_BareDelta).decode
_OTHER = _BareDelta("", "", "")
_TYPE = TextDelta.type
_TYPE_BYTES = _TYPE.encode()


class JoinedPayload(bytes):
    originals: list[bytes]

    @classmethod
    def of(cls, part_id: str, deltas: list[str], originals: list[bytes]) -> Self:
        payload = cls(json_text.dump({"type": _TYPE, "id": part_id, "delta": "".join(deltas)}))
        payload.originals = originals
        return payload


class _Joiner(Stage[Frame, Frame]):
    def __init__(self, longest: int) -> None:
        self._longest = longest

    def start(self, flow: Flow) -> Flow:
        self._position = flow.position
        return flow

    def feed(self, frames: list[Frame], out: list[Frame]) -> None:
        position = self._position
        if len(frames) < 2 or position is None or not position.takes_joined_deltas:
            out += frames
            return
        furthest = -1 if position.cursor is None else position.cursor
        part_id: str | None = None  # of the run in hand
        originals: list[bytes] = []
        deltas: list[str] = []
        run_cursor, longest = None, self._longest
        for frame in frames:
            payload, cursor, bare = frame.payload, frame.cursor, _OTHER
            if cursor is None:
                is_new = not frame.raw_id
            elif is_new := cursor > furthest:  # a duplicate must stay on its own, to be dropped
                furthest = cursor
            # Looking for the type's name first spares most other chunks a parse that fails.
            if is_new and len(payload) <= longest and (deltas or _TYPE_BYTES in payload):
                try:  # noqa: SIM105 (suppress() would cost more than the parse)
                    bare = _parse_bare_delta(payload)
                except ValueError:
                    pass
            if bare.id != part_id or bare.type != _TYPE:
                if part_id is not None:
                    out.append(Frame(JoinedPayload.of(part_id, deltas, originals), run_cursor))
                    part_id, originals, deltas, run_cursor = None, [], [], None
                if bare.type != _TYPE:
                    out.append(frame)
                    continue
                part_id = bare.id
            originals.append(payload)
            deltas.append(bare.delta)
            if cursor is not None:
                run_cursor = cursor
        if part_id is not None:
            out.append(Frame(JoinedPayload.of(part_id, deltas, originals), run_cursor))


def join_deltas(json_depth: int) -> Operator[Frame, Frame]:
    """Goes between `frame` and `decode`. It acts only while the shared position `takes_joined_deltas`."""
    return lift(lambda: _Joiner(longest=2 * json_depth))  # a longer frame could hide a field nested too deep
