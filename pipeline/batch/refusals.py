"""Tells a row's own failure from one that would fail every row."""

from ssepipe.batch.steps import Step
from ssepipe.operators.answer.result import Result
from ssepipe.operators.values.errors import LimitExceeded, Refused, SinkError, StreamError, UsageError

_KEY_REFUSED = (401, 402)
_FORBIDDEN = 403  # which a firewall or a content policy may also say of one question
# Rows in a row that must be forbidden before the key is to blame: at first, and once it is known to have worked.
_FEW, _MANY = 10, 100


class Refusals:
    def __init__(self) -> None:
        self._forbidden: set[int] = set()  # rows of the input, since the last whole answer
        self._latest: StreamError | None = None
        self._has_worked = False

    def should_stop(self, step: Step, result: Result, error: StreamError | None) -> bool:
        if result.info.taken:
            self._has_worked = True
            self._forbidden.clear()
        if error is None:
            return False
        out_of_quota = isinstance(error, Refused) and error.permanent and error.http_status == 429
        if out_of_quota or error.http_status == _FORBIDDEN:
            self._latest = error
            if not step.was_forbidden:  # or a rerun, which sends these first, would never get past them
                self._forbidden.add(step.order[0])
            return len(self._forbidden) >= (_MANY if self._has_worked else _FEW)
        must_stay_away = isinstance(error, LimitExceeded) and error.http_status == 429
        return must_stay_away or isinstance(error, SinkError | UsageError) or error.http_status in _KEY_REFUSED

    def throughout(self) -> StreamError | None:
        """The refusal, if a batch that has ended was forbidden several rows and had none taken."""
        return self._latest if len(self._forbidden) > 1 and not self._has_worked else None
