"""Keeps a run's cost from being counted twice when several streams show the same run."""

from operator import itemgetter
from typing import Any

from ssepipe.sinks.tables.schema import RESULTS, Row

USAGE_COLUMNS = (
    *("cost_cents", "input_tokens", "output_tokens"),
    *("cache_read_tokens", "cache_write_tokens", "reasoning_tokens"),
)
LEDGER_COLUMNS = ("run_id", "question", *USAGE_COLUMNS)  # a ledger looks at no others
_RUN, _QUESTION, *_USAGE = map(RESULTS.names.index, LEDGER_COLUMNS)
_usage_of = itemgetter(*_USAGE)
_NOTHING = (None,) * len(_USAGE)
_DIGITS = 9  # past these, a difference of two costs is only the error of floats


def charged_run(row: Row) -> str | None:
    """The run whose cost or tokens a row of `results` holds, if any."""
    return None if _usage_of(row) == _NOTHING else row[_RUN]


class Ledger:
    """What rows of `results` have counted of each run so far.

    Two rows that each asked a question are two requests, even under one id: some servers use their ids again.
    """

    def __init__(self) -> None:
        self._by_all: dict[str, Row] = {}
        self._by_attached: dict[str, Row] = {}  # by the rows that asked no question

    def add(self, row: Row) -> Row:
        """Count a row as it is. Returns it with what earlier rows counted in its place: the inverse of `add_rest`."""
        whole = _with_usage(row, tuple(map(_sum, _usage_of(row), self._counted(row))))
        if run := charged_run(row):
            for counted in (self._by_all, self._by_attached) if row[_QUESTION] is None else (self._by_all,):
                counted[run] = tuple(map(_sum, _usage_of(row), counted.get(run, _NOTHING)))
        return whole

    def add_rest(self, row: Row) -> Row:
        """Count, and return, a row with only what was not counted yet."""
        if charged_run(row):
            row = _with_usage(row, tuple(map(_rest, _usage_of(row), self._counted(row))))
            self.add(row)
        return row

    def with_whole_receipt(self, row: Row) -> Row:
        """A row that was added, with what all the other rows count in its place."""
        own = _NOTHING if row[_QUESTION] is None else _usage_of(row)
        return _with_usage(row, tuple(map(_sum, own, self._counted(row))))

    def _counted(self, row: Row) -> Row:
        return (self._by_all if row[_QUESTION] is None else self._by_attached).get(row[_RUN], _NOTHING)


def _with_usage(row: Row, usage: Row) -> Row:
    cells = list(row)
    for index, amount in zip(_USAGE, usage, strict=True):
        cells[index] = amount
    return tuple(cells)


def _sum(amount: Any, counted: Any) -> Any:
    return counted if amount is None else amount + (counted or 0)


def _rest(amount: Any, counted: Any) -> Any:
    if amount is None or counted is None:
        return amount
    return max(round(amount - counted, _DIGITS), 0) or None
