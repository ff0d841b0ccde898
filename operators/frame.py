"""Bytes to frames, by the WHATWG event-stream grammar."""

import re
from collections.abc import Iterable
from itertools import count, repeat
from typing import Any

import attrs
import msgspec
from reactivex import Observable, abc

from ssepipe.operators.core.blocks import Blocks, SplitLine, lines_of
from ssepipe.operators.core.context import Connection, Context
from ssepipe.operators.core.frame import DONE, Frame
from ssepipe.operators.core.notices import HalfFrame
from ssepipe.operators.core.stage import Operator, Receiver, Stage, operator, own_on_next
from ssepipe.operators.values.errors import LimitExceeded
from ssepipe.operators.values.limits import LIMITS, Limits

_COLON = ord(":")
_MOST_DIGITS = 4300  # Python refuses to convert more
# How nearly all frames are laid out, by whether they have a name and an id. Anything else swallows the rest.
_USUAL = {
    (named, numbered): re.compile(
        rb"event: (.*)\n" * named + rb"id: ([1-9][0-9]{0,17}|0)\n" * numbered + rb"data: (.*)\n\n|((?s:.+))"
    )
    for named in (False, True)
    for numbered in (False, True)
}
_DATA = re.compile(rb"^data:(.{0,20})", re.MULTILINE)
_parse_cursors = msgspec.json.Decoder(list[int]).decode
# Between these sizes the pattern is quicker than going by the line.
_FEW_BYTES, _MANY_BYTES = 512, 2**18


class _Framer(Stage[bytes, Frame]):
    __slots__ = ("_blocks", "_connection", "_count", "_first_id", "_last_event_id", "_limit")
    on_next = own_on_next()

    def __init__(self, limits: Limits) -> None:
        self._limit = limits.frame_size
        self._blocks = Blocks()
        self._count = 0

    def start(self, context: Context) -> Context:
        self._connection = context.connection or Connection()
        self._last_event_id = self._first_id = self._connection.last_event_id.encode()
        return context

    def feed(self, reads: list[bytes], out: list[Frame]) -> None:
        blocks, limit = self._blocks, self._limit
        for data in reads:
            size = blocks.held_size + len(data)
            pieces = blocks.feed_in_pieces(data if type(data) is bytes else bytes(memoryview(data)))
            if size > limit:
                for block in b"".join(pieces).split(b"\n\n"):
                    self._check_size(len(block))
                    self._parse(lines_of([block, b"\n\n"]), out)
                self._check_size(blocks.held_size - 1)  # the last line's end is not part of the frame
            elif size < _FEW_BYTES and len(pieces) == 1:
                self._parse(pieces[0].splitlines(), out)
            elif size >= _MANY_BYTES:
                self._parse(lines_of(pieces), out)
            elif pieces and (rest := self._parse_usual(b"".join(pieces), out)):
                self._parse(rest.split(b"\n"), out)

    def end(self, error: Exception | None, out: list[Frame]) -> Exception | None:
        if not isinstance(error, LimitExceeded):
            held = self._blocks.held()
            self._parse(lines_of([held]), out)  # yields no frame, but `retry:` counts at once
            if (data := _DATA.search(held)) and not DONE.startswith(data[1].strip()):
                self.announce(HalfFrame(), out)
        if self._last_event_id != self._first_id:
            self._connection.ended_with_id = self._last_event_id.decode("utf-8", "replace")
        return error

    def _check_size(self, size: int) -> None:
        if size > self._limit:
            raise LimitExceeded(f"a frame is larger than the limit of {self._limit:,} bytes (frame_size)")

    def _parse_usual(self, block: bytes, out: list[Frame]) -> bytes:
        """Takes at once all the frames up to the first that is not laid out in one usual way. Returns the rest."""
        named = block.startswith(b"event:")
        numbered = block.startswith(b"id:", block.find(b"\n") + 1 if named else 0)
        found, step = _USUAL[named, numbered].split(block), 3 + named + numbered
        if rest := found[-2] or b"":
            del found[-step:]
        if not (payloads := found[step - 2 :: step]):
            return rest
        events: Iterable[Any] = repeat("message")
        if named:
            names = {name: name.decode("utf-8", "replace") or "message" for name in set(found[1::step])}
            events = map(names.get, found[1::step])
        if numbered:
            ids = found[step - 3 :: step]
            cursors = _parse_cursors(b"[%b]" % b",".join(ids))  # in half the time of `int`
            out += map(Frame, payloads, cursors, events, ids, ids, count(self._count + 1))
        else:
            none, last_id = repeat(None), repeat(self._last_event_id)
            out += map(Frame, payloads, none, events, none, last_id, count(self._count + 1))
        self._count += len(payloads)
        self._last_event_id = out[-1].raw_last_event_id
        return rest

    def _parse(self, lines: Iterable[bytes | SplitLine], out: list[Frame]) -> None:
        more_data: list[bytes] = []
        data = own_id = cursor = None
        event, last_event_id, number = "message", self._last_event_id, self._count
        for line in lines:
            if line:
                name, _, value = line.partition(b": ")
                if _COLON in name:  # the space after the first colon is optional
                    name, _, value = line.partition(b":")
                if name == b"data":
                    if data is None:
                        data = value
                    else:
                        more_data.append(value)
                elif name == b"id":
                    if value.isdigit() and len(value) <= _MOST_DIGITS:
                        own_id, cursor = value, int(value)
                    elif 0 not in value:  # an id with a NUL is ignored
                        own_id, cursor = value, None
                elif name == b"event":
                    event = value.decode("utf-8", "replace") or "message"
                elif name == b"retry" and value.isdigit():
                    self._connection.retry = float(value) / 1000
                elif not name:
                    self._connection.had_keepalive = True
                continue
            if own_id is not None:
                last_event_id = own_id
            if data is not None:
                if more_data:
                    data, more_data = b"\n".join([data, *more_data]), []
                number += 1
                out.append(Frame(data, cursor, event, own_id, last_event_id, number))
            data = own_id = cursor = None
            event = "message"
        self._last_event_id, self._count = last_event_id, number


def frame(*, limits: Limits = LIMITS) -> Operator[bytes, Frame]:
    """Parse bytes into frames. As in a browser, a frame that no blank line ends is discarded."""
    return operator(_attach, limits)


def _attach(limits: Limits, data: Observable[bytes], receiver: Receiver[Frame], context: Context) -> abc.DisposableBase:
    data = getattr(data, "capture", data)  # `replay()` offers its bytes
    if context.preprocess:
        data, context = context.preprocess(limits)(data), attrs.evolve(context, preprocess=None)
    return _Framer(limits).attach(data, receiver, context)
