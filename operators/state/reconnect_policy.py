"""Decides what follows the end of a connection: which request, when, or which error."""

from ssepipe.operators.dialects import Recovery
from ssepipe.operators.state.progress import Position
from ssepipe.operators.values.errors import (
    Dropped,
    Failed,
    Incomplete,
    LimitExceeded,
    Refused,
    StreamError,
    Unreachable,
    UsageError,
)
from ssepipe.operators.values.limits import Limits
from ssepipe.operators.values.request import Request
from ssepipe.operators.values.retry import Retry


class Plan:
    """One stream's policy. It sends a question again only where that cannot double it, or was asked for."""

    def __init__(self, position: Position, retry: Retry, limits: Limits, *, sent_before: bool) -> None:
        self._position, self._retry, self._limits = position, retry, limits
        self._opening: Request | None = None  # stays None for a source that is not HTTP
        self._sent_before = sent_before
        self._asked_again = False
        self._failures = 0
        self._marks = (position.progress, position.unnamed)
        self.resuming = sent_before or position.count > 0 or position.cursor is not None
        self.afresh = False  # the next response that is accepted carries a new answer
        self.retry_hint: float | None = None

    def has_nothing_to_fetch(self) -> bool:
        """Whether what was stored already settles the answer."""
        ending = self._position.ending
        if ending.settled and ending.outcome and not ending.outcome.status.whole and self._retry.ask_again:
            return not self._ask_again()
        return ending.settled

    def request(self, opening: Request) -> Request:
        self._opening = opening
        if self.resuming:
            if resumed := self._resume_request(opening):
                return resumed
            if not (self._retry.ask_again and self._ask_again()):
                raise Incomplete("the question was sent before, and its answer cannot be fetched again")
        return opening

    def accept(self) -> None:
        self.resuming, self.afresh = True, False

    def after(self, error: Exception | None, lived: float) -> tuple[StreamError, float] | None:
        """Return why and when to connect again, or None if the stream is complete. Raise to give up."""
        position = self._position
        if self._opening is None and isinstance(error, ConnectionError | TimeoutError):
            error = Dropped(f"the source raised {type(error).__name__}")
        if error is not None and not isinstance(error, Dropped | Refused | Unreachable):
            raise error
        if error is None:
            position.ending.see_close()
        if position.ending.settled and not self.afresh:
            return None
        cause = error or Dropped("the connection closed before the end of the answer")
        if position.dialect.resumes == "id" and self._ends_plain_stream(error):
            return None
        self._choose_request(cause)
        delay = self._spend_budget(cause, lived)
        asked = cause.retry_after if isinstance(cause, Refused) else None
        wait = max(asked or 0, self.retry_hint or 0)
        if wait > self._limits.retry_after:
            limit = f"the service asks for a wait of {wait:,.0f} s, past the limit (retry_after)"
            raise self._given_up(cause, limit, LimitExceeded)
        return cause, max(wait, delay)

    def _ends_plain_stream(self, error: StreamError | None) -> bool:
        if error is None:
            return self._opening is not None and self._resume_request(self._opening) is None
        return error.http_status == 204

    def _choose_request(self, cause: StreamError) -> None:
        opening = self._opening
        if isinstance(cause, Unreachable) and cause.lasting:
            raise self._final(cause)
        if opening is None or isinstance(cause, Unreachable):
            return
        if not isinstance(cause, Refused):
            if self.afresh:
                raise cause
            self.resuming = True  # the request may have been taken
            if self._resume_request(opening) is None and not (self._retry.ask_again and self._ask_again()):
                raise self._given_up(cause, "the answer cannot be resumed")
        elif self.resuming or opening.repeatable:
            self._follow(self._position.dialect.recover(cause, opening), cause, opening)
        elif cause.http_status != 429:
            raise cause

    def _follow(self, recovery: Recovery, refusal: Refused, opening: Request) -> None:
        if recovery is Recovery.RETRY:
            return
        if recovery is Recovery.FAIL:
            raise self._given_up(refusal, "the service lost the conversation", Failed)
        lost = recovery is Recovery.ASK_AGAIN
        wanted = (lost and not self._sent_before) or self._retry.ask_again
        if wanted and not opening.repeatable and self._ask_again():
            return
        if refusal.http_status == 204:
            raise Incomplete("the answer has finished, and the service does not replay it", http_status=204)
        if lost:
            raise self._given_up(refusal, "the service lost the answer", Incomplete)
        raise self._final(refusal)

    def _final(self, cause: StreamError) -> StreamError:
        return self._given_up(cause, "the answer could not be resumed") if self._begun else cause

    def _spend_budget(self, cause: StreamError, lived: float) -> float:
        marks = (self._position.progress, self._position.unnamed)
        progressed = marks[0] > self._marks[0]
        silence = cause.silence if isinstance(cause, Dropped) else 0
        if marks != self._marks or lived - silence >= self._retry.healthy_after:
            self._failures = 0
        self._marks = marks
        if self._failures >= self._retry.attempts:
            raise self._given_up(cause, f"gave up after {self._failures} more attempts")
        self._failures += 1
        return 0 if progressed else self._retry.delay(self._failures - 1)

    def _resume_request(self, opening: Request) -> Request | None:
        try:
            return self._position.dialect.resume(opening, self._position)
        except UsageError as error:  # the service chose the id, so this is not the user's mistake
            raise Incomplete(f"the answer cannot be resumed: {error.cause}") from None

    def _ask_again(self) -> bool:
        if self._asked_again:
            return False
        self._asked_again, self.afresh, self.resuming = True, True, False
        self._failures = 0
        return True

    @property
    def _begun(self) -> bool:
        return self._position.accepted or self._position.count > 0

    def _given_up(self, cause: StreamError, why: str, kind: type[StreamError] | None = None) -> StreamError:
        kind = kind or (Incomplete if self._begun else type(cause))
        error = kind(f"{why}: {cause.cause}", http_status=cause.http_status, code=cause.code)
        error.__cause__ = cause
        return error
