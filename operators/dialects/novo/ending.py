"""What ends a run or a worker: its own terminal chunk, and nothing else."""

from ssepipe.operators.chunks import Chunk
from ssepipe.operators.chunks.base import typed
from ssepipe.operators.dialects.novo.chunks import StepTerminal, Terminal, WorkerMeta, WorkerTerminal
from ssepipe.operators.dialects.novo.payloads import RunError, Turn, Verdict
from ssepipe.operators.protocol.endings import Ending, outcome_of
from ssepipe.operators.values.status import Outcome, Status

_STATUSES = {"completed": Status.COMPLETED, "failed": Status.FAILED, "cancelled": Status.CANCELLED}


class RunEnding(Ending):
    def __init__(self, *, worker: bool) -> None:
        self._terminal: type[Terminal | WorkerTerminal] = WorkerTerminal if worker else Terminal
        self._subject = "worker" if worker else "run"
        self._first = True
        self._last_reason: str | None = None  # why the model stopped in the latest turn

    def see(self, chunk: Chunk) -> None:
        if self._first and isinstance(chunk, WorkerMeta):  # a worker's stream, read as if it were a run's
            self._terminal, self._subject = WorkerTerminal, "worker"
        self._first = False
        if isinstance(chunk, StepTerminal):
            self._last_reason = typed((typed(chunk.data, Turn) or Turn()).model_finish_reason, str)
        elif isinstance(chunk, self._terminal):
            self.outcome, self.settled, self.over = self._outcome(chunk.data), True, True

    def _outcome(self, verdict: Verdict) -> Outcome:
        if verdict.status == "completed" and self._last_reason in ("length", "content-filter"):
            return outcome_of(self._last_reason)
        error = typed(verdict.error, RunError) or RunError()
        reason, reference = typed(verdict.terminal_reason, str), typed(error.reference, str)
        # The reference goes ahead of the message, which may be long enough to be cut.
        facts = [reason, reference and f"reference {reference}", typed(error.message, str)]
        return Outcome(
            _STATUSES.get(verdict.status, Status.INCOMPLETE),
            ": ".join([f"the {self._subject} ended as {verdict.status}", *filter(None, facts)]),
            typed(error.code, str) or (reason and str(reason)),
        )
