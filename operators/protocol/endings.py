"""What ends an answer."""

from ssepipe.operators.chunks import (
    Abort,
    Chunk,
    Error,
    Finish,
    ReasoningDelta,
    ReasoningEnd,
    ReasoningStart,
    ResetStep,
    TextDelta,
    TextEnd,
    TextStart,
    ToolInputAvailable,
    ToolInputError,
    ToolInputStart,
)
from ssepipe.operators.values.status import Outcome, Status

_FINISH_REASONS = {
    "error": Outcome(Status.FAILED, "the answer finished with the reason 'error'"),
    "length": Outcome(Status.INCOMPLETE, "the model stopped at its length limit"),
    "content-filter": Outcome(Status.DECLINED),
}


class Ending:
    """Watches the chunks for the end. This base never finds one, like a plain event stream."""

    outcome: Outcome | None = None
    finish_reason: str | None = None
    settled = False  # the outcome is final, so a cut now loses nothing worth a reconnect
    closing = False  # little or nothing should follow, so an open connection is not waited on for long
    over = False  # stop reading, even if the connection stays open

    def see(self, chunk: Chunk) -> None:
        """Called with every chunk, except text deltas that only continue the one before."""

    def see_done(self) -> None:
        """Called for `[DONE]`."""

    def see_close(self) -> None:
        """Called when the server ends a response in good order."""


class FinishEnding(Ending):
    """`finish` settles the answer; `error` and `abort` decide its status whatever follows."""

    def see(self, chunk: Chunk) -> None:
        if isinstance(chunk, Error):
            self._decide(Outcome(Status.FAILED, f"the service reported an error: {chunk.error_text}"))
        elif isinstance(chunk, Abort):
            reason = f": {chunk.reason}" if chunk.reason else ""
            self._decide(Outcome(Status.CANCELLED, f"the service cancelled the answer{reason}"))
        elif isinstance(chunk, Finish):
            self.finish_reason, self.settled = chunk.finish_reason, True
            self._decide(_FINISH_REASONS.get(chunk.finish_reason or "", Outcome(Status.COMPLETED)))

    def see_done(self) -> None:
        self.see_close()
        self.over = self.settled

    def see_close(self) -> None:
        self.settled = self.outcome is not None

    def _decide(self, outcome: Outcome) -> None:
        if self.outcome is None or self.outcome.status.whole:
            self.outcome = outcome


class StockEnding(FinishEnding):
    """`finish` is optional: `[DONE]` also ends an answer, if nothing is left half written."""

    def __init__(self) -> None:
        self._open: set[tuple[str, str]] = set()

    def see(self, chunk: Chunk) -> None:
        match chunk:
            case TextStart() | TextDelta():
                self._open.add(("text", chunk.id))
            case TextEnd():
                self._open.discard(("text", chunk.id))
            case ReasoningStart() | ReasoningDelta():
                self._open.add(("reasoning", chunk.id))
            case ReasoningEnd():
                self._open.discard(("reasoning", chunk.id))
            case ToolInputStart():
                self._open.add(("tool", chunk.tool_call_id))
            case ToolInputAvailable() | ToolInputError():
                self._open.discard(("tool", chunk.tool_call_id))
            case ResetStep():
                self._open.clear()
            case _:
                super().see(chunk)
                self.closing = self.settled

    def see_done(self) -> None:
        if self.outcome is None and not self._open:
            self.outcome = Outcome(Status.COMPLETED)
        super().see_done()
