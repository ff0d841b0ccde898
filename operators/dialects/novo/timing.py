"""Time to first response, from the instants that Novo reports."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise, starmap
from typing import NamedTuple

from ssepipe.operators.chunks.base import typed
from ssepipe.operators.dialects.novo.payloads import Instant, Meta, Perf, Turn

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def instant(value: Instant) -> datetime | None:
    """Read ISO 8601 (as UTC unless it has an offset) or epoch milliseconds. Anything else is None."""
    try:
        if isinstance(value, str):
            moment = datetime.fromisoformat(value)
            return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
        return _EPOCH + value * _MILLISECOND if value is not None and type(value) in (int, float) else None
    except (ValueError, OverflowError):
        return None


class FirstResponse(NamedTuple):
    """The time to a run's first response, in five consecutive stages of milliseconds.

    A stage whose start or end is unknown is None.

    Attributes:
        queue_ms: From acceptance until the run executes.
        bootstrap_ms: From then until the first turn starts.
        preparation_ms: From then until the context is ready.
        request_ms: From then until the model is asked.
        first_token_ms: From then until the model's first content.
        degraded: Whether the turn includes a recovery. If so, leave it out of comparisons.
    """

    queue_ms: float | None
    bootstrap_ms: float | None
    preparation_ms: float | None
    request_ms: float | None
    first_token_ms: float | None
    degraded: bool

    @classmethod
    def of(cls, meta: Meta | None, turn: Turn | None) -> "FirstResponse":
        """Compute the stages from a run's metadata and its first turn."""
        meta, turn = meta or Meta(), turn or Turn()
        perf = typed(turn.perf, Perf) or Perf()
        in_turn = (perf.turn_started_at, perf.context_ready_at, perf.model_request_at, perf.first_token_at)
        moments = map(instant, (meta.created_at, meta.started_at, *in_turn))
        queue, bootstrap, preparation, request, first_token = starmap(_milliseconds, pairwise(moments))
        return cls(queue, bootstrap, preparation, request, first_token, turn.degraded)

    @property
    def stages(self) -> dict[str, float | None]:
        """The five durations by name, in order."""
        return {name.removesuffix("_ms"): getattr(self, name) for name in self._fields if name.endswith("_ms")}

    @property
    def total_ms(self) -> float | None:
        """The sum of the stages, or None unless every one is known."""
        known = [duration for duration in self.stages.values() if duration is not None]
        return sum(known) if len(known) == len(self.stages) else None


def _milliseconds(start: datetime | None, end: datetime | None) -> float | None:
    # The instants come from different machines, so a negative span is clock skew.
    return max((end - start) / _MILLISECOND, 0.0) if start and end else None
