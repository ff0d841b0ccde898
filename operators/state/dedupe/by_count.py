"""For a service that resumes at the index of a chunk."""

from typing import Any

from ssepipe.operators.chunks import Chunk, Finish, FinishStep, ResetStep, Start, StartStep
from ssepipe.operators.chunks.parts import Role, part_of
from ssepipe.operators.state.dedupe.base import Dedupe
from ssepipe.operators.values.errors import Incomplete


class ByCount(Dedupe):
    """A resume repeats nothing, but a step that is run twice writes its text or reasoning to the stream twice.

    Each chunk gets its index as its cursor, so that a stored log, which lacks the repeats, still tells the position.
    """

    def __init__(self) -> None:
        self._index = 0
        self._running = self._resumed = False
        self._open: dict[tuple[str, str], list[int]] = {}  # with the digests of their deltas
        self._ended: dict[tuple[str, str], set[int]] = {}  # in this step, likewise
        self._overtaken: set[tuple[str, str]] = set()  # those that were open when the latest step started
        self._repeating: dict[tuple[str, str], int] = {}  # open parts that started again, and how far they have got

    def new_connection(self) -> None:
        self._resumed = self._index > 0

    def admit(self, items: list[Any], out: list[Any]) -> None:
        for chunk in items:
            if chunk.from_store and chunk.cursor is not None:
                self.dropped, self._index = self.dropped + chunk.cursor - self._index, chunk.cursor
            chunk.cursor = self._index
            self._index += 1
            if self._is_repeat(chunk):
                self.dropped += 1
            else:
                out.append(chunk)

    def _is_repeat(self, chunk: Chunk) -> bool:
        if (found := part_of(chunk)) and found[1][0] != "tool":
            return self._repeats_part(chunk, *found)
        if isinstance(chunk, Start) and self._running and self._resumed:
            raise Incomplete("the service resumed the answer with a second 'start', so not where it was asked to")
        if isinstance(chunk, Start | Finish):
            self._running = isinstance(chunk, Start)
        if isinstance(chunk, FinishStep | ResetStep | Finish):
            self._ended.clear()
        if isinstance(chunk, StartStep):
            self._overtaken = set(self._open)
        if isinstance(chunk, ResetStep):
            self._open.clear()
            self._repeating.clear()
        return False

    def _repeats_part(self, chunk: Chunk, role: Role, part: tuple[str, str]) -> bool:
        if part in self._ended:
            if role is Role.DELTA and hash(chunk.to_json()) not in self._ended[part]:
                raise Incomplete("the service went on with a part that had ended, and not with a repeat of it")
            return True
        if role is Role.START and part in self._open:
            self._repeating[part] = 0
            return True
        deltas, at = self._open.setdefault(part, []), self._repeating.pop(part, None)
        if role is Role.END:
            self._ended[part] = set(self._open.pop(part))
        elif role is Role.DELTA:
            digest = hash(chunk.to_json())
            if at is not None and at < len(deltas):
                if digest == deltas[at]:
                    self._repeating[part] = at + 1
                    return True
                if at or part in self._overtaken:  # else only the part's start came twice
                    raise Incomplete("the service wrote a part twice, and not the same both times")
            deltas.append(digest)
        return False
