"""For a service that promises ordered integer ids."""

from operator import lt
from typing import Any

from ssepipe.operators.core.frame import Frame
from ssepipe.operators.state.dedupe.base import Dedupe


class ByCursor(Dedupe):
    """Only a higher cursor is new. Gaps are fine."""

    __slots__ = ("_furthest",)

    reads_ids = True

    def __init__(self, after: int | None) -> None:
        self._furthest = -1 if after is None else after

    def admit(self, items: list[Any], out: list[Any]) -> None:
        furthest = self._furthest
        for item in items:
            if (cursor := item.cursor) is None:
                out.append(item)
            elif cursor > furthest:
                furthest = cursor
                out.append(item)
        self._furthest = furthest

    def takes_joined(self, frames: list[Frame]) -> bool:
        cursors: list[Any] = [frame.cursor for frame in frames]
        if not frames[-1].has_data:  # as `[DONE]`, which has no cursor
            cursors.pop()
        try:
            return all(map(lt, [self._furthest, *cursors], cursors))
        except TypeError:  # a frame has no cursor
            return False
