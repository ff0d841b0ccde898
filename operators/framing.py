"""Bytes to frames, by the WHATWG event-stream grammar."""

import msgspec
from reactivex import Observable

from ssepipe.operators.blocks import Blocks
from ssepipe.operators.errors import LimitExceeded
from ssepipe.operators.flow import Flow
from ssepipe.operators.limits import LIMITS, Limits
from ssepipe.operators.notices import FramingEnded
from ssepipe.operators.stage import Operator, Stage, lift


class Frame(msgspec.Struct, gc=False):
    """One event. A Struct because one is made per token, and its constructor is in C."""

    payload: bytes  # `data` before it is decoded: JSON parsers are faster on bytes
    id: str | None = None  # this frame's own
    event: str = "message"
    last_event_id: str = ""

    @property
    def data(self) -> str:
        return self.payload.decode("utf-8", "replace")


class _Framer(Stage[bytes, Frame]):
    def __init__(self, limits: Limits) -> None:
        self._limit = limits.frame_size
        self._blocks = Blocks()
        self._retry: float | None = None

    def start(self, flow: Flow) -> Flow:
        self._last_event_id = flow.last_event_id
        return flow

    def feed(self, reads: list[bytes], out: list[Frame]) -> None:
        for data in reads:
            whole = self._blocks.feed(data)
            if len(whole) <= self._limit:
                self._parse(whole, out)
            else:
                for block in whole.split(b"\n\n"):
                    self._check_size(len(block))
                    self._parse(block + b"\n\n", out)
            self._check_size(self._blocks.held_size - 1)  # the last line's end is not part of the frame

    def end(self, error: Exception | None, out: list[Frame]) -> Exception | None:
        if not isinstance(error, LimitExceeded):
            self._parse(self._blocks.held(), out)  # yields no frame, but `retry:` counts at once
        self.announce(FramingEnded(self._last_event_id, self._retry), out)
        return error

    def _check_size(self, size: int) -> None:
        if size > self._limit:
            raise LimitExceeded(f"a frame is larger than the limit of {self._limit:,} bytes (frame_size)")

    def _parse(self, text: bytes, out: list[Frame]) -> None:
        lines = text.split(b"\n")
        lines.pop()  # whatever follows the last line's end
        data: bytes | None = None
        more_data: list[bytes] = []
        own_id: str | None = None
        event, last_event_id = "message", self._last_event_id
        for line in lines:
            if not line:
                if own_id is not None:
                    last_event_id = own_id
                if data is not None:
                    if more_data:
                        data, more_data = b"\n".join([data, *more_data]), []
                    out.append(Frame(data, own_id, event, last_event_id))
                data = own_id = None
                event = "message"
                continue
            name, _, value = line.partition(b":")
            value = value.removeprefix(b" ")
            if name == b"data":
                if data is None:
                    data = value
                else:
                    more_data.append(value)
            elif name == b"id":
                if 0 not in value:
                    own_id = value.decode("utf-8", "replace")
            elif name == b"event":
                event = value.decode("utf-8", "replace") or "message"
            elif name == b"retry" and value.isdigit():
                self._retry = float(value) / 1000
        self._last_event_id = last_event_id


def frame(*, limits: Limits = LIMITS) -> Operator[bytes, Frame]:
    """Parse bytes into frames. As in a browser, a frame that no blank line ends is discarded."""
    framer = lift(lambda: _Framer(limits))

    def operator(source: Observable[bytes]) -> Observable[Frame]:
        return framer(getattr(source, "capture", source))  # `replay()` also offers its bytes

    return operator
