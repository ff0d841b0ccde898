"""Each frame or chunk once, however often it is sent."""

from collections.abc import Callable
from typing import TypeVar

import attrs

from ssepipe.operators import dialects
from ssepipe.operators.core.context import Flow
from ssepipe.operators.core.notices import AttachedAfter, Ended, Notice, Responded
from ssepipe.operators.core.stage import Operator, Stage, lift
from ssepipe.operators.dialects import Dialect
from ssepipe.operators.state.progress import Position
from ssepipe.operators.values.limits import LIMITS, Limits

T = TypeVar("T")


class _Dedupe(Stage[T, T]):
    def __init__(self, position: Position) -> None:
        self._position = position

    def start(self, flow: Flow) -> Flow:
        if self._position.cursor is not None:
            flow.notify(AttachedAfter(self._position.cursor))
        return flow.but(position=self._position)

    def feed(self, items: list[T], out: list[T]) -> None:
        self._position.admit(items, out)
        self.finished = self._position.ending.over

    def relay(self, notice: Notice, out: list[T]) -> None:
        self._position.hear(notice, out)
        self.finished = self._position.ending.over
        self.announce(attrs.evolve(notice, deduped=True) if isinstance(notice, Responded) else notice, out)

    def end(self, error: Exception | None, out: list[T]) -> Exception | None:
        if self._position.count and self._position.dialect is not dialects.PLAIN:
            self.announce(Ended(self._position.ending.outcome), out)
        return error


def dedupe_from(make_position: Callable[[], Position]) -> Operator[T, T]:
    return lift(lambda: _Dedupe(make_position()))


def dedupe_by_cursor(
    dialect: Dialect | str | None = None, *, after: int | None = None, limits: Limits = LIMITS
) -> Operator[T, T]:
    """Drop frames or chunks that were already delivered, and complete at the end of the answer.

    Integer ids are ordered: only a higher one is new. Other ids are remembered in a bounded window. An item
    without an id is always new, except in a dialect that replays from the start: there the replay is
    dropped while it matches, and replaces the answer, after a `Restarted`, if it differs.
    """
    chosen = dialects.named(dialect)
    return dedupe_from(lambda: Position(chosen, after=after, limits=limits))
