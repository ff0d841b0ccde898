"""Decides what follows the end of a connection: which request, when, or which error."""

from ssepipe.operators.core.context import Connection
from ssepipe.operators.protocol.dialect import PLAIN, Recovery
from ssepipe.operators.state.progress import Progress
from ssepipe.operators.state.request_state import RequestEvent, RequestState
from ssepipe.operators.state.retry_budget import RetryBudget
from ssepipe.operators.values.errors import (
    KEY_REFUSED,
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

_IDLE_CONNECTIONS = 3  # in a row that end in good order with nothing new, before the dialect's `fallback` is tried


class ReconnectPolicy:
    """One stream's policy. It sends a question again only where that cannot double it, or was asked for."""

    def __init__(self, progress: Progress, retry: Retry, limits: Limits) -> None:
        self._progress, self._retry, self._limits = progress, retry, limits
        self._budget = RetryBudget(retry, reached=progress.delivered.reached)
        self._opening: Request | None = None  # stays None for a source that is not HTTP
        self._sent_by_an_earlier_run = progress.request is not RequestState.UNSENT
        self._sent_question = False  # in the latest request
        self._asked_again = self._fell_back = False
        self._retry_hint = 0.0

    @property
    def asking_again(self) -> bool:
        """Whether the next response that is accepted carries a new answer."""
        return self._progress.request is RequestState.ASKING_AGAIN

    def has_nothing_to_fetch(self) -> bool:
        """Whether what was stored already settles the answer."""
        if self._progress.ending.settled and self._retry.ask_again and self._progress.failure():
            return not self._ask_again()
        return self._progress.ending.settled

    def next_request(self, opening: Request) -> Request:
        self._opening, self._sent_question = opening, False
        if self._resuming:
            if resumed := self._resume_request(opening):
                return resumed
            if not (self._retry.ask_again and self._ask_again()):
                raise Incomplete("the question was sent before, and its answer cannot be fetched again")
        self._sent_question = not opening.repeatable
        return opening

    def is_transient(self, refusal: Refused) -> bool:
        """Whether a refusal may pass, by the service's word and the dialect's."""
        recover = self._progress.dialect.recover
        return not refusal.permanent and (self._opening is None or recover(refusal, self._opening) is Recovery.RETRY)

    def after(self, error: Exception | None, connection: Connection) -> tuple[StreamError, float] | None:
        """Return why and when to connect again, or None if there is no more to fetch. Raise to give up."""
        progress = self._progress
        if connection.is_shared:  # a client's stream, which has done its own reconnecting
            if error:
                raise error
            return None
        if progress.dialect.resumes == "id" and connection.ended_with_id is not None:
            progress.delivered.last_event_id = connection.ended_with_id  # an `id:` counts even without data
        if self._opening is None and isinstance(error, ConnectionError | TimeoutError):
            error = Dropped(f"the source raised {type(error).__name__}")
        if error is not None and not isinstance(error, Dropped | Refused | Unreachable):
            raise error
        progress.note_failure(error)
        if error is None:
            progress.ending.see_close()
        if not self.asking_again and self._has_ended(error):
            return None
        cause = error or Dropped("the connection closed before the end of the answer")
        self._check_next_request(cause)
        reached = 0 if self.asking_again else progress.delivered.reached
        # A service that was never reached is more likely a wrong address than an outage.
        outlasts = progress.dialect.durable and (self._begun or not isinstance(cause, Unreachable))
        delay = self._budget.spend(cause, connection, reached, rides_out_outages=outlasts)
        if delay is None:
            raise self._given_up(cause, f"gave up after {self._budget.failures} more attempts")
        if error is None and self._budget.failures >= _IDLE_CONNECTIONS:
            self._fall_back()
        self._retry_hint = self._retry_hint if connection.retry is None else connection.retry
        wait = max(self._retry_hint, (isinstance(cause, Refused) and cause.retry_after) or 0)
        if wait > self._limits.retry_after:
            limit = f"the service asks for a wait of {wait:,.0f} s, past the limit (retry_after)"
            raise self._given_up(cause, limit, LimitExceeded)
        return cause, max(wait, delay)

    def _has_ended(self, error: StreamError | None) -> bool:
        progress = self._progress
        if progress.dialect is not PLAIN:
            return progress.ending.settled or (error is None and progress.evidence.is_foreign)
        if error is None:
            return self._opening is not None and self._resume_request(self._opening) is None
        return error.http_status == 204

    def _check_next_request(self, cause: StreamError) -> None:
        """Raise unless a request can follow that does not ask the question twice."""
        opening = self._opening
        if isinstance(cause, Unreachable) and cause.permanent:
            raise self._final(cause)
        if opening is None or isinstance(cause, Unreachable):
            return
        if not isinstance(cause, Refused):
            if self.asking_again:
                raise cause
            if self._resume_request(opening) is None and not (self._retry.ask_again and self._ask_again()):
                raise self._given_up(cause, "the answer cannot be resumed")
            return
        dialect = self._progress.dialect
        if self._sent_question:
            if not (self.is_transient(cause) and dialect.not_taken(cause)):
                raise cause
        elif cause.http_status == 200 and not self._begun:  # a page at the first request is a wrong address
            raise cause
        elif not self.is_transient(cause):
            self._recover(dialect.recover(cause, opening), cause, opening)

    def _recover(self, recovery: Recovery, refusal: Refused, opening: Request) -> None:
        if recovery is Recovery.FAIL:
            raise self._given_up(refusal, "the service lost the conversation", Failed)
        if refusal.http_status not in KEY_REFUSED and self._fall_back():
            return
        lost = recovery is Recovery.ASK_AGAIN
        wanted = (lost and not self._sent_by_an_earlier_run) or self._retry.ask_again
        if wanted and not opening.repeatable and self._ask_again():
            return
        if refusal.http_status == 204:
            raise Incomplete("the answer has finished, and the service does not replay it", http_status=204)
        if lost:
            raise self._given_up(refusal, "the service lost the answer", Incomplete)
        raise self._final(refusal)

    @property
    def _resuming(self) -> bool:
        if self.asking_again:
            return False
        sent = self._progress.request is not RequestState.UNSENT
        return sent or self._fell_back or self._progress.delivered.cursor is not None

    @property
    def _begun(self) -> bool:
        return self._progress.info.taken is True or self._progress.delivered.count > 0

    def _resume_request(self, opening: Request) -> Request | None:
        try:
            dialect = self._progress.dialect
            return (dialect.fallback if self._fell_back else dialect.resume)(opening, self._progress.position())
        except UsageError as error:  # the service chose the id, so this is not the user's mistake
            raise Incomplete(f"the answer cannot be resumed: {error.cause}") from None

    def _fall_back(self) -> bool:
        """Switch to the dialect's other way of getting the rest. Returns whether there was one left."""
        if self._fell_back or self._opening is None:
            return False
        self._fell_back = self._progress.dialect.fallback(self._opening, self._progress.position()) is not None
        return self._fell_back

    def _ask_again(self) -> bool:
        if self._asked_again:
            return False
        self._asked_again, self._fell_back = True, False
        self._progress.note(RequestEvent.ASK_AGAIN)
        self._budget = RetryBudget(self._retry, reached=0)
        return True

    def _final(self, cause: StreamError) -> StreamError:
        return self._given_up(cause, "the answer could not be resumed") if self._begun else cause

    def _given_up(self, cause: StreamError, why: str, kind: type[StreamError] | None = None) -> StreamError:
        kind = kind or (Incomplete if self._begun else type(cause))
        error = kind(f"{why}: {cause.cause}", http_status=cause.http_status, code=cause.code)
        error.__cause__ = cause
        return error
