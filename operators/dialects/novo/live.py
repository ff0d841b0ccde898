"""Operators that show a run while it streams."""

import attrs
from reactivex import compose

from ssepipe.operators import chunks as c
from ssepipe.operators.answer.message.values import ToolCall, ToolError
from ssepipe.operators.answer.timeline import Timeline
from ssepipe.operators.core.notices import Notice, Restored
from ssepipe.operators.core.stage import Operator, Stage, lift
from ssepipe.operators.dialects.novo.approvals import Approvals
from ssepipe.operators.dialects.novo.fold import RunFold
from ssepipe.operators.dialects.novo.state import RunState
from ssepipe.operators.one_answer import one_answer

_NOT_STARTED = RunState()
_TOOL_STATES = {
    c.ToolOutputAvailable.type: "output-available",
    c.ToolOutputError.type: "output-error",
    c.ToolOutputDenied.type: "output-denied",
}


class Tracker:
    """A run's state, for a stage that passes on the chunks that it gets."""

    def __init__(self) -> None:
        self._fold: RunFold | None = None

    @property
    def state(self) -> RunState:
        return self._fold.state if self._fold else _NOT_STARTED

    def see(self, chunk: c.Chunk) -> None:
        if self._fold is None or type(chunk) is c.Restarted:
            # Attached after its first chunk, only the dialect tells a worker's stream from a run's.
            fold = chunk.origin and chunk.origin.progress.dialect.details(Timeline())
            self._fold = fold if isinstance(fold, RunFold) else RunFold(Timeline())
            self._fold.state = _NOT_STARTED
        self._fold.see(chunk)


class _States(Stage[c.Chunk, RunState]):
    def __init__(self) -> None:
        self._run = Tracker()

    def feed(self, chunks: list[c.Chunk], out: list[RunState]) -> None:
        for chunk in chunks:
            before = self._run.state
            self._run.see(chunk)
            if (state := self._run.state) is not before:
                out.append(attrs.evolve(state, from_store=True) if chunk.from_store else state)

    def hear(self, notice: Notice, out: list[RunState]) -> None:
        if isinstance(notice, Restored) and (state := self._run.state) is not _NOT_STARTED and not state.ended:
            out.append(state)


def run_states() -> Operator[c.Chunk, RunState]:
    """Emit a `RunState` for each chunk that changes it. The last one equals `Result.run`.

    States that a store's history gives have `from_store`. If the run goes on, the last of them comes again without it.
    """
    return compose(one_answer(), lift(_States))


class _FinishedCalls(Stage[c.Chunk, ToolCall]):
    def __init__(self) -> None:
        self._calls: dict[str, tuple[str, object] | None] = {}  # name and input; None once withdrawn
        self._approvals = Approvals()

    def feed(self, chunks: list[c.Chunk], out: list[ToolCall]) -> None:
        for chunk in chunks:
            self._approvals.see(chunk)
            match chunk:
                case c.ToolInputStart() | c.ToolInputAvailable():
                    self._calls[chunk.tool_call_id] = chunk.tool_name, getattr(chunk, "input", None)
                case c.ToolInputError():
                    error = ToolError(chunk.error_text)
                    out.append(ToolCall(chunk.tool_call_id, chunk.tool_name, "output-error", chunk.input, error=error))
                case c.ToolOutputAvailable(preliminary=True):
                    pass
                case c.ToolOutputAvailable() | c.ToolOutputError() | c.ToolOutputDenied():
                    if call := self._calls.get(chunk.tool_call_id, ("", None)):
                        (name, given), state = call, _TOOL_STATES[chunk.type]
                        output = getattr(chunk, "output", None)
                        finished = ToolCall(chunk.tool_call_id, name, state, given, output, ToolError.of(chunk))
                        out.append(self._approvals.applied_to(finished))
                case c.Withdrawal():
                    self._calls.update((call_id, None) for kind, call_id in chunk.superseded() if kind == "tool")


def finished_calls() -> Operator[c.Chunk, ToolCall]:
    """Emit each tool call as its outcome arrives, joined to its name and input."""
    return lift(_FinishedCalls)
