"""For a service that resumes by sending the answer again from its start."""

from array import array
from itertools import chain
from typing import Any

from ssepipe.operators.chunks import Abort, Chunk, Error, Event, Finish, Restarted, Start
from ssepipe.operators.core.frame import Frame, Joined
from ssepipe.operators.state.beginning import Beginning
from ssepipe.operators.state.dedupe.base import Dedupe
from ssepipe.operators.values.errors import Incomplete


class ByReplay(Dedupe):
    """A replay is dropped while it matches. One that differs withdraws everything, once it is known to be no tail."""

    def __init__(self) -> None:
        self._digests = array("q")  # of the chunks delivered
        self._had_start = False
        self._replay: list[Chunk] = []  # held back while catching up

    def new_connection(self) -> None:
        self.catching_up, self._replay, self._matches = bool(self._digests), [], True
        self._beginning = Beginning([Start.type] if self._had_start else [])

    def takes_joined(self, frames: list[Frame]) -> bool:
        return not (self.catching_up or [frame for frame in frames if frame.raw_id])

    def admit(self, items: list[Any], out: list[Any]) -> None:
        at = 0
        while self.catching_up and at < len(items):
            self._compare(items[at], out)
            at += 1
        self._deliver(items[at:] if at else items, out)

    def _deliver(self, chunks: list[Chunk], out: list[Chunk]) -> None:
        payloads = [chunk.payload for chunk in chunks]
        if not all(payloads):
            payloads = list(chain.from_iterable(map(_payloads_of, chunks)))
            self.spared += len(payloads) - len(chunks)
        self._digests.fromlist([*map(hash, payloads)])
        self._had_start = self._had_start or Start in map(type, chunks)
        out += chunks

    def _compare(self, chunk: Chunk, out: list[Chunk]) -> None:
        self._matches = self._matches and hash(chunk.to_json()) == self._digests[len(self._replay)]
        self._replay.append(chunk)
        self._beginning.see(chunk)
        if self._matches:
            if len(self._replay) == len(self._digests):
                self.catching_up, self._replay = False, []
        elif self._beginning.is_tail or (isinstance(chunk, Finish) and not self._beginning.has_content):
            raise Incomplete("the service resumed the answer, but not from its start")
        elif self._beginning.has_content:
            self._take_over(chunk, out)
        elif isinstance(chunk, Error | Abort):  # it says why the answer that we have is not whole
            self.catching_up, self._replay = False, []
            out.append(chunk)
        elif isinstance(chunk, Event):  # whose meaning is not known here
            raise Incomplete("the service resumed the answer, but not with the events that it had sent")

    def _take_over(self, chunk: Chunk, out: list[Chunk]) -> None:
        replay, self._replay, self.catching_up = self._replay, [], False
        self._digests, self._had_start, self.spared = array("q"), False, 0
        out.append(Restarted("the replay differed", origin=chunk.origin))
        self._deliver(replay, out)


def _payloads_of(chunk: Chunk) -> list[bytes]:
    return [frame.payload for frame in chunk.payload.frames] if type(chunk.payload) is Joined else [chunk.to_json()]
