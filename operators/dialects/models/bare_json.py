"""JSON that comes without `data:`, which the event-stream grammar would drop."""

import re
from collections.abc import Callable
from typing import Any

from ssepipe.operators.core.stage import Operator, Stage, lift
from ssepipe.operators.values import json_text
from ssepipe.operators.values.errors import LimitExceeded
from ssepipe.operators.values.limits import Limits

_START = re.compile(rb"\n(?:error: ?)?(?=\{)")  # older llama.cpp servers have a field of their own for errors
_END = re.compile(rb"\n(?=\r?\n|data:|event:)")
_OVERLAP = len(b"\nerror: ")  # a match may begin in the read before


def error_frame(body: Any) -> bytes:
    """The frame for an error's JSON, and nothing for any other."""
    if type(body) is not dict or not (body.get("error") or body.get("message")):
        return b""
    return b"data: %s\n\n" % json_text.dump({"error": body.get("error") or body})


class _BareJson(Stage[bytes, bytes]):
    def __init__(self, limits: Limits, frame_for: Callable[[Any], bytes]) -> None:
        self._limit, self._frame_for = limits.frame_size, frame_for
        self._before = b"\n"
        self._held: bytearray | None = None

    def feed(self, reads: list[bytes], out: list[bytes]) -> None:
        for data in reads:
            while data:
                data = self._pass(data, out) if self._held is None else self._hold(self._held, data, out)

    def _pass(self, data: bytes, out: list[bytes]) -> bytes:
        joined = self._before + data
        found = _START.search(joined)
        if found is None:
            self._before = joined[-_OVERLAP:]
            out.append(data)
            return b""
        out.append(joined[len(self._before) : found.end()])
        self._held, self._before = bytearray(), b""
        return joined[found.end() :]

    def _hold(self, held: bytearray, data: bytes, out: list[bytes]) -> bytes:
        searched = max(len(held) - _OVERLAP, 0)
        held += data
        if found := _END.search(held, searched):
            self._release(bytes(held[: found.start()]), out)
            return bytes(held[found.start() :])
        if len(held) > self._limit:
            raise LimitExceeded(f"a JSON body is larger than the limit of {self._limit:,} bytes (frame_size)")
        return b""

    def _release(self, text: bytes, out: list[bytes]) -> None:
        self._held = None
        try:
            frame = self._frame_for(json_text.parse(text))
        except (ValueError, RecursionError):
            is_error = re.match(rb'\{\s*"error"\s*:\s*[{"]', text)
            frame = error_frame({"error": "its message was cut short"}) if is_error else b""
        if frame:
            out.append(b"\n\n" + frame)

    def end(self, error: Exception | None, out: list[bytes]) -> Exception | None:
        if self._held and not isinstance(error, LimitExceeded):
            self._release(bytes(self._held), out)
        return error


def frame_bare_json(limits: Limits, frame_for: Callable[[Any], bytes] = error_frame) -> Operator[bytes, bytes]:
    """Replace each JSON object that starts a line with the frame that `frame_for` makes of it."""
    return lift(lambda: _BareJson(limits, frame_for))
