"""Picks the way of dropping repeats."""

from typing import Any

from ssepipe.operators.state.dedupe.base import Dedupe, id_of
from ssepipe.operators.state.dedupe.by_count import ByCount
from ssepipe.operators.state.dedupe.by_cursor import ByCursor
from ssepipe.operators.state.dedupe.by_id import ById
from ssepipe.operators.state.dedupe.by_replay import ByReplay
from ssepipe.operators.values.errors import UsageError


def dedupe_for(resumes: str, after: int | None, window: int, *, of_frames: bool, has_id: bool) -> Dedupe:
    """`resumes` is the dialect's, `after` the cursor that the stream was attached after, `has_id` of its first item."""
    if resumes in ("start", "count"):
        if of_frames:
            raise UsageError("this dialect resumes by its chunks: put decode() first")
        return ByReplay() if resumes == "start" else ByCount()
    if resumes == "never":
        return Dedupe()
    by_id = ByCursor(after) if resumes == "cursor" or after is not None else ById(window)
    return by_id if of_frames or has_id or after is not None else _UntilAnId(by_id)


class _UntilAnId(Dedupe):
    """Until a chunk has brought an id to resume from, the service can only send the answer again from its start."""

    reads_ids = True

    def __init__(self, by_id: Dedupe) -> None:
        self._by_id = by_id
        self._current: Dedupe = ByReplay()

    def new_connection(self) -> None:
        for dedupe in {self._current, self._by_id}:
            dedupe.new_connection()
        self.catching_up = self._current.catching_up

    def admit(self, items: list[Any], out: list[Any]) -> None:
        if self._current is not self._by_id:
            first = next((at for at, item in enumerate(items) if id_of(item) is not None), None)
            if first is not None:
                self._current.admit(items[:first], out)
                self._current, items = self._by_id, items[first:]
        self._current.admit(items, out)
        self.catching_up = self._current.catching_up
