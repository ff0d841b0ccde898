"""Keeps one answer from being joined to the next."""

from typing import Any, TypeVar
from weakref import WeakSet

from reactivex import Observable

from ssepipe.operators.chunks import Chunk, Origin, Restarted, TextDelta
from ssepipe.operators.core.stage import Operator, Stage, lift
from ssepipe.operators.state.progress import Progress
from ssepipe.operators.values.errors import UsageError

T = TypeVar("T")


class _OneAnswer(Stage[Any, Any]):
    def __init__(self) -> None:
        self._current: Progress | None = None
        self._first: object = None  # of the current answer's chunks
        self._earlier: WeakSet[Progress] = WeakSet()

    def feed(self, items: list[Any], out: list[Any]) -> None:
        # A list comes from one read, and so from one answer.
        origin = getattr(items[0], "origin", None) or getattr(items[-1], "origin", None)
        if type(origin) is Origin and (origin.progress is not self._current or items[0] is self._first):
            before, self._current, self._first = self._current, origin.progress, items[0]
            if before and self._replaces(before, origin.progress) and type(items[0]) is not Restarted:
                out.append(Restarted("another answer took its place", origin=origin))
            self._earlier.add(origin.progress)
        out += items

    def _replaces(self, before: Progress, after: Progress) -> bool:
        if after is not before and (after in self._earlier or _was_whole_beside(before, after)):
            raise UsageError("two answers are interleaved, as by merge(): assemble each one before you combine them")
        return True


class _Fallbacks(_OneAnswer):
    _with_text: Progress | None = None  # the latest answer that has delivered any

    def feed(self, items: list[Any], out: list[Any]) -> None:
        super().feed(items, out)
        if self._with_text is not self._current and TextDelta in map(type, items):
            self._with_text = self._current

    def _replaces(self, before: Progress, after: Progress) -> bool:
        broke_off = before is self._with_text and before.error is not None
        return broke_off and after not in self._earlier and after.opened_at >= before.opened_at


def _was_whole_beside(before: Progress, after: Progress) -> bool:
    return after.opened_at < before.closed_at and before.error is None and before.failure() is None


def one_answer() -> Operator[Chunk, Chunk]:
    """Put a `Restarted` between two answers, as after `catch`, `retry` or `concat`: the new one withdraws the old.

    Answers that interleave, as after `merge`, are a `UsageError`. `assemble`, `into` and the operators that keep
    state include it. Put it in front of a subscriber or an operator of your own that joins deltas.
    """
    return lift(_OneAnswer)


def mark_fallbacks(source: Observable[T]) -> Observable[T]:
    """Like `one_answer`, but only after an answer that broke off. Others may follow each other or interleave."""
    return lift(_Fallbacks)(source)
