"""Keeps a run's cost from being counted twice when several streams show the same run."""

from typing import Any

from ssepipe.sinks.tables.schema import RESULTS, Row

_RUN = RESULTS.names.index("run_id")
_USAGE = slice(RESULTS.names.index("cost_cents"), RESULTS.names.index("cache_read_tokens") + 1)
LEDGER_COLUMNS = ("run_id", *RESULTS.names[_USAGE])  # a ledger looks at no others
_NOTHING = (None,) * len(RESULTS.names[_USAGE])
_DIGITS = 9  # past these, a difference of two costs is only the error of floats


def charged_run(row: Row) -> str | None:
    """The run whose cost or tokens a row of `results` holds, if any."""
    return None if row[_USAGE] == _NOTHING else row[_RUN]


class Ledger:
    """What rows of `results` have counted of each run so far."""

    def __init__(self) -> None:
        self._counted: dict[str, Row] = {}

    def add(self, row: Row) -> Row:
        """Count a row as it is. Returns it with all that is now counted of its run."""
        if run := charged_run(row):
            self._counted[run] = tuple(map(_sum, row[_USAGE], self._counted.get(run, _NOTHING)))
        return _with_usage(row, self._counted.get(row[_RUN], row[_USAGE]))

    def add_rest(self, row: Row) -> Row:
        """Count, and return, a row with only what was not counted yet."""
        if (run := charged_run(row)) in self._counted:
            row = _with_usage(row, tuple(map(_rest, row[_USAGE], self._counted[run])))
        self.add(row)
        return row


def _with_usage(row: Row, usage: Row) -> Row:
    return (*row[: _USAGE.start], *usage, *row[_USAGE.stop :])


def _sum(amount: Any, counted: Any) -> Any:
    return counted if amount is None else amount + (counted or 0)


def _rest(amount: Any, counted: Any) -> Any:
    if amount is None or counted is None:
        return amount
    return max(round(amount - counted, _DIGITS), 0) or None
