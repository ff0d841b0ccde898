"""The one owner of what is known about a stream: its dialect, ids, request state, position and ending."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import attrs

from ssepipe.operators.answer.timeline import Span
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.core.notices import Done, HalfFrame, Notice, Reconnecting, Requesting, Responded, Restoring
from ssepipe.operators.protocol.dialect import PLAIN, Dialect, Position
from ssepipe.operators.protocol.endings import Ending
from ssepipe.operators.state.delivered import Delivered
from ssepipe.operators.state.evidence import Evidence
from ssepipe.operators.state.identity import MessageIds, check_ids
from ssepipe.operators.state.request_state import RequestEvent, RequestState
from ssepipe.operators.values.errors import Refused, StreamError, Unreachable, hidden
from ssepipe.operators.values.info import Ids, StreamInfo
from ssepipe.operators.values.limits import LIMITS, Limits
from ssepipe.operators.values.status import Status

_log = logging.getLogger("ssepipe")


class Progress:
    """One for each run of a pipeline, across its connections.

    `dedupe_by_cursor` keeps it up to date. Operators upstream of that find it in the `Context`, and those downstream
    in each chunk's `origin`. Without `drops_repeats`, it belongs to a `decode` that no dedupe follows.
    """

    __slots__ = (
        "__weakref__", "_headers", "_ids_before_asking", "_stored", "_window", "closed_at", "completing", "delivered",
        "dialect", "drops_repeats", "error", "evidence", "info", "is_unlogged", "message_ids", "opened_at",
        "received_at", "refused_request_id", "request", "result_only", "secrets", "waits",
    )  # fmt: skip

    def __init__(
        self,
        dialect: Dialect | None = None,
        info: StreamInfo | None = None,
        *,
        limits: Limits = LIMITS,
        drops_repeats: bool = True,
    ) -> None:
        self.info = info or StreamInfo()
        self.drops_repeats = drops_repeats
        self.result_only: Callable[[], bool] = bool  # whether nobody will see single chunks
        self.is_unlogged: Callable[[], bool] = bool  # whether nobody will see the service's own events
        self.request = RequestState.UNSENT
        self.secrets: tuple[str, ...] = ()  # what of the request an error message must not repeat
        self.refused_request_id: str | None = None
        self.waits: list[Span] = []  # each for a next connection
        self.received_at = 0.0  # when the latest items arrived
        self.opened_at, self.closed_at = time.time(), float("inf")
        self.error: Exception | None = None  # what stopped it
        self.completing = False  # see `telling_completion`
        self._window = limits.dedupe_window
        self._ids_before_asking = self.info.ids
        self._stored: StreamInfo | None = None  # what a store held of an earlier run
        self._headers: Mapping[str, str] | None = None  # of the connection in hand, if the source tells of any
        self.message_ids = MessageIds()
        self.use(dialect or PLAIN)

    @property
    def ending(self) -> Ending:
        return self.evidence.ending

    def position(self) -> Position:
        delivered = self.delivered
        return Position(
            ids=self.info.ids,
            message_id=next(iter(self.message_ids.known), None),
            count=delivered.sent,
            cursor=delivered.cursor,
            last_event_id="" if delivered.last_event_id is None else str(delivered.last_event_id),
            accepted=self.info.taken is True,
        )

    def failure(self) -> StreamError | None:
        """Why the chunks so far are not a whole answer, or None if they are."""
        if (failure := self.evidence.failure(self.info.after)) is None:
            return None
        secrets = [self.info.question or "", *self.secrets]  # the service's own words may echo them
        return type(failure)(hidden(failure.cause, secrets)[:500], code=failure.code and hidden(failure.code, secrets))

    def use(self, dialect: Dialect) -> None:
        """Set the dialect: before the first chunk, or when a later one shows that a guess was wrong."""
        self.dialect = dialect
        if dialect is not PLAIN:
            self.update(dialect=dialect.name)
        if self._headers:
            self.learn(Ids.in_headers(self._headers, dialect.id_headers), compare=False)
        self._start_over(trusted=self.info.began is True)

    def restore(self, stored: StreamInfo) -> None:
        """Go on from an earlier run. Its chunks, if there are any, come next."""
        self._stored, self.info = stored, attrs.evolve(stored, status=None, error=None, error_code=None)
        self.request = RequestState.TAKEN if stored.taken else RequestState.IN_DOUBT
        self.withdraw(in_store=True)

    def withdraw(self, *, in_store: bool = False) -> None:
        """Forget the answer so far. `in_store` says that this happened in an earlier run, whose log is being read."""
        self.message_ids = MessageIds()
        stored = self._stored if in_store else None
        self.update(after=stored and stored.after, began=stored and stored.began)
        # Tables of format 1 lack `began`, but a log that has a question starts with the response to it.
        self._start_over(trusted=bool(stored and (stored.began or (stored.began is None and stored.question))))

    def replace_evidence(self) -> None:
        """A replay that has shown its beginning takes over."""
        self.evidence = Evidence(self.dialect, self.info, trusted=False)
        self.update(began=None)

    def weigh(self, chunks: list[Chunk]) -> int:
        """Take new chunks as evidence. Returns how many of them come before the answer is over."""
        count = self.evidence.see(chunks)
        if self.evidence.beginning.is_tail:
            self.update(began=False)
        return count

    def _start_over(self, *, trusted: bool) -> None:
        # Without a dedupe after `decode`, there may be one before it, which resumes frames by their ids.
        resumes = "id" if self.dialect.resumes == "start" and not self.drops_repeats else self.dialect.resumes
        connected = self._headers is not None or self._stored is not None
        self.delivered = Delivered(resumes, self.info.after, self._window, connected=connected)
        self.evidence = Evidence(self.dialect, self.info, trusted=trusted)
        self.evidence.beginning.is_tail = self.info.began is False

    def hear(self, notice: Notice) -> None:
        match notice:
            case Requesting():
                self.secrets = notice.secrets
                self.note(RequestEvent.SEND)
            case Responded(accepted=False):
                self.refused_request_id = Ids.in_headers(notice.headers, self.dialect.id_headers).request_id
            case Responded():
                self._connect(notice)
            case Reconnecting():
                self._wait(notice)
            case HalfFrame():
                self.ending.see_loss()
            case Restoring(None) if self._stored and self._stored.status is Status.INCOMPLETE and not self.failure():
                self.ending.see_loss()  # that run knew more than its log shows
            case Done() if not self.delivered.catching_up:
                self.ending.see_done()
                self.evidence.writing_id = None
                if self.ending.over:  # a file may go on with another response
                    self.delivered.new_connection()
                    self.message_ids.next_must_match = True

    def _connect(self, notice: Responded) -> None:
        self._headers, self.refused_request_id = notice.headers, None
        if self.waits and self.waits[-1].end is None:
            self.waits[-1] = attrs.evolve(self.waits[-1], end=time.time())
        if notice.afresh:
            self.withdraw()
            self.update(ids=self._ids_before_asking)
            if self._stored:  # the times are this attempt's
                self.update(started_at=self.opened_at, reconnects=0)
        self.note(RequestEvent.ACCEPTED)
        self.learn(Ids.in_headers(notice.headers, self.dialect.id_headers), compare=not notice.asked)
        self.message_ids.next_must_match = True
        self.delivered.new_connection()
        if not self.delivered.catching_up:  # a replay is checked against what was delivered instead
            self.evidence.beginning.trusted = notice.asked
        if not self.delivered.count:
            self.update(began=notice.asked or None)

    def _wait(self, notice: Reconnecting) -> None:
        _log.info("stream %r: reconnecting in %.1f s: %s", self.info.stream_id, notice.delay, notice.cause)
        self.note_failure(notice.cause)
        self.update(reconnects=self.info.reconnects + 1)
        now = time.time()
        start = self.waits.pop().start if self.waits and self.waits[-1].end is None else now
        self.waits.append(Span("reconnect", "", str(notice.cause), start, until=now + notice.delay))

    def note(self, event: RequestEvent) -> None:
        self.request = self.request.after(event)
        self.update(taken=self.request.taken)

    def note_failure(self, error: Exception | None) -> None:
        """Note how the request in hand, if there is one, came to nothing."""
        refused = isinstance(error, Unreachable) or (isinstance(error, Refused) and self.dialect.not_taken(error))
        self.note(RequestEvent.REFUSED if refused else RequestEvent.LOST)

    def learn(self, ids: Ids, *, compare: bool) -> None:
        """Fill the blanks only: the request that opened a stream names it, not those that resume it."""
        if compare:
            check_ids(self.info.ids, ids)
        self.update(ids=self.info.ids.filled_from(ids))

    def update(self, **changes: Any) -> None:
        """`info` stays the same object while nothing changes, which spares stores a write."""
        if any(getattr(self.info, name) != value for name, value in changes.items()):
            self.info = attrs.evolve(self.info, **changes)

    def close(self, error: Exception | None) -> None:
        """Note that the stream has stopped, and why."""
        self.error, self.closed_at = error or self.error, min(self.closed_at, time.time())
        self.note_failure(error)

    @contextmanager
    def telling_completion(self) -> Iterator[None]:
        """Wraps the source's own `on_completed`, so that it can be told from an operator that completes early."""
        self.completing = True
        try:
            yield
        finally:
            self.completing = False
