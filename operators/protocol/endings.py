"""What ends an answer."""

from ssepipe.operators.chunks import Abort, Chunk, DataChunk, Error, Finish, FinishStep, ResetStep, Start, StartStep
from ssepipe.operators.chunks.parts import CONTENT, Role, part_of
from ssepipe.operators.values.status import Outcome, Status

_COMPLETED = Outcome(Status.COMPLETED)
_FINISH_REASONS = {
    None: _COMPLETED,
    "stop": _COMPLETED,
    "tool-calls": _COMPLETED,
    "content-filter": Outcome(Status.DECLINED),
    "error": Outcome(Status.FAILED, "the answer finished with the reason 'error'"),
    "length": Outcome(Status.INCOMPLETE, "the model stopped at its length limit"),
}


def outcome_of(finish_reason: str | None) -> Outcome:
    """Only a reason that is known to be normal makes an answer whole."""
    abnormal = Outcome(Status.INCOMPLETE, f"the model stopped early, with the reason {finish_reason!r}")
    return _FINISH_REASONS.get(finish_reason, abnormal)


class Ending:
    """Watches an answer's chunks for its end. This base never finds one, like a plain event stream.

    Attributes:
        outcome: How the answer ended, if it would end now.
        finish_reason: Set it to replace the reason in the `finish` chunk.
        settled: Whether a cut now would lose nothing that is worth a reconnect.
        closing: Whether little or nothing should follow, so that an open connection is not waited on for long.
        over: Whether to stop reading, even if the connection stays open.
    """

    outcome: Outcome | None = None
    finish_reason: str | None = None
    settled = False
    closing = False
    over = False

    def see(self, chunk: Chunk) -> None:
        """Called with every chunk, except text deltas that only continue the one before."""

    def see_done(self) -> None:
        """Called for `[DONE]`."""

    def see_close(self) -> None:
        """Called when the server ends a response in good order."""

    def see_loss(self) -> None:
        """Called when more was on its way but did not arrive, as at a cut inside a frame."""


class FinishEnding(Ending):
    """`finish` settles the answer; `error` and `abort` decide its status whatever follows."""

    _earlier = _COMPLETED  # of the streams that were merged in before the latest

    def see(self, chunk: Chunk) -> None:
        if isinstance(chunk, Error):
            self._decide(Outcome(Status.FAILED, f"the service reported an error: {chunk.error_text}", chunk.code))
        elif isinstance(chunk, Abort):
            reason = f": {chunk.reason}" if chunk.reason else ""
            self._decide(Outcome(Status.CANCELLED, f"the service cancelled the answer{reason}"))
        elif isinstance(chunk, Finish):
            self.settled = True
            self._decide(outcome_of(chunk.finish_reason))
        elif isinstance(chunk, Start):
            self._reopen()

    def see_done(self) -> None:
        self.see_close()
        self.over = self.settled

    def see_close(self) -> None:
        self.settled = self.outcome is not None

    def _decide(self, outcome: Outcome) -> None:
        """The worst news stands."""
        self.outcome = max(self.outcome or self._earlier, outcome, key=lambda each: _SEVERITY[each.status])

    def _reopen(self) -> None:
        """More has begun, so an earlier `finish` was not the answer's."""
        self.settled = False
        if self.outcome and self.outcome.status.whole:
            self._earlier, self.outcome = self.outcome, None


_SEVERITY = {Status.COMPLETED: 0, Status.DECLINED: 1, Status.INCOMPLETE: 2, Status.FAILED: 3, Status.CANCELLED: 3}


class StockEnding(FinishEnding):
    """Only the response's end ends the answer, since each stream that is merged into it sends a `finish` of its own.

    It is whole if the last thing opened was finished, or at `[DONE]` with content and nothing left open.
    """

    def __init__(self) -> None:
        self._open: set[tuple[str, str]] = set()
        self._has_content = False
        # Parts that were open when a `start` came. A merged stream ends them, but a cut one never does.
        self._overtaken: set[tuple[str, str]] = set()
        self._spliced = False
        self._streams = self._steps = 0  # how many have started and not finished
        self._finish_came_last = False

    def see(self, chunk: Chunk) -> None:
        self._streams += isinstance(chunk, Start) - isinstance(chunk, Finish)
        self._steps += isinstance(chunk, StartStep) - isinstance(chunk, FinishStep)
        if found := part_of(chunk):
            self._see_part(*found)
        elif isinstance(chunk, Start):
            self._overtaken |= self._open
            self._reopen()
        elif isinstance(chunk, StartStep):
            self._reopen()
        elif isinstance(chunk, ResetStep):
            self._open.clear()
            self._overtaken.clear()
            self._reopen()
        else:
            self._has_content |= isinstance(chunk, CONTENT) or (isinstance(chunk, DataChunk) and not chunk.transient)
            super().see(chunk)
            another_goes_on = isinstance(chunk, Finish) and self._streams > 0 and (self._open or self._steps > 0)
            if self._overtaken or self._spliced or another_goes_on:
                self._reopen()
            self._finish_came_last |= isinstance(chunk, Finish)

    def see_done(self) -> None:
        if self._spliced or self._overtaken:
            self._decide(Outcome(Status.INCOMPLETE, "a second 'start' came inside a part that was never ended"))
        elif self._finish_came_last or (self._has_content and not self._open):
            self._decide(_COMPLETED)
        super().see_done()

    def see_loss(self) -> None:
        if not self.over:
            self._reopen()

    def _see_part(self, role: Role, part: tuple[str, str]) -> None:
        self._has_content = True
        if role is Role.END:
            self._open.discard(part)
            self._overtaken.discard(part)
        else:
            self._spliced |= role is Role.START and part in self._overtaken
            self._open.add(part)
            self._reopen()

    def _reopen(self) -> None:
        self._finish_came_last = False
        super()._reopen()
