"""Novo: long agent runs that resume after a cursor and end only with a terminal chunk."""

from functools import partial
from typing import TYPE_CHECKING

import attrs

from ssepipe.operators.chunks import Chunk
from ssepipe.operators.chunks.base import typed
from ssepipe.operators.dialects.base import Dialect, resume_with_last_event_id
from ssepipe.operators.dialects.endings import Ending
from ssepipe.operators.dialects.novo.chunks import CHUNKS, Terminal, WorkerTerminal
from ssepipe.operators.dialects.novo.fold import RunFold
from ssepipe.operators.dialects.novo.payloads import RunError, Verdict
from ssepipe.operators.request import Request, join_path
from ssepipe.operators.status import Outcome, Status

if TYPE_CHECKING:
    from ssepipe.operators.position import Position

_STATUSES = {"completed": Status.COMPLETED, "failed": Status.FAILED, "cancelled": Status.CANCELLED}


class _Ending(Ending):
    def __init__(self, terminal: type[Terminal | WorkerTerminal]) -> None:
        self._terminal = terminal

    def see(self, chunk: Chunk) -> None:
        if isinstance(chunk, self._terminal):
            self.outcome, self.settled, self.over = _outcome(chunk.data), True, True


def _outcome(terminal: Verdict) -> Outcome:
    error = typed(terminal.error, RunError) or RunError()
    reasons = [terminal.terminal_reason, error.message, error.reference and f"reference {error.reference}"]
    return Outcome(
        _STATUSES.get(terminal.status, Status.INCOMPLETE),
        ": ".join([f"the run ended as {terminal.status}", *map(str, filter(None, reasons))]),
        typed(error.code, str) or typed(terminal.terminal_reason, str),
    )


def _resume(opening: Request, position: "Position") -> Request | None:
    if not opening.repeatable:  # the user's own request started the run, and must not start another
        if not position.ids.run_id:
            return None
        root = opening.url.with_path(opening.url.raw_path.partition("/v1/")[0], encoded=True)
        opening = opening.get(join_path(root, "v1", "runs", position.ids.run_id, "stream"))
    return resume_with_last_event_id(opening, position)


NOVO = Dialect(
    name="novo",
    resume=_resume,
    ending=partial(_Ending, Terminal),
    durable=True,
    id_headers={
        "run_id": "novo-run-id",
        "thread_id": "novo-thread-id",
        "agent_id": "novo-agent-id",
        "protocol_version": "novo-stream-schema",
        "request_id": "x-request-id",
    },
    chunks=CHUNKS,
    prefix="data-novo-",
    details=RunFold,
    retires_ids=True,
)
NOVO_WORKER = attrs.evolve(
    NOVO,
    name="novo-worker",
    ending=partial(_Ending, WorkerTerminal),
    details=partial(RunFold, worker=True),
    prefix="data-novo-worker-",
)
