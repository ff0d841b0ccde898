"""Folds chunks and notices into a `Result`."""

import time
from collections.abc import Iterable, Mapping

import attrs

from ssepipe.operators import chunks as c
from ssepipe.operators import dialects
from ssepipe.operators.answer.citations.placing import text_with_marks
from ssepipe.operators.answer.citations.sources import Source, Sources
from ssepipe.operators.answer.citations.values import Mark
from ssepipe.operators.answer.message.parts import GrowingText
from ssepipe.operators.answer.message.reducer import Reducer
from ssepipe.operators.answer.message.values import ToolCall
from ssepipe.operators.answer.result import Result
from ssepipe.operators.answer.timeline import Timeline
from ssepipe.operators.chunks.log import Entry
from ssepipe.operators.core.notices import (
    AttachedAfter,
    Done,
    Ended,
    Notice,
    ReceivedAt,
    Reconnecting,
    Requesting,
    Responded,
    Speaking,
)
from ssepipe.operators.dialects import Dialect
from ssepipe.operators.values.errors import BeginningMissing, Cancelled, Failed, Incomplete, StreamError, hidden
from ssepipe.operators.values.info import Ids, StreamInfo
from ssepipe.operators.values.status import Outcome, Status

_ERRORS = {Status.FAILED: Failed, Status.CANCELLED: Cancelled, Status.INCOMPLETE: Incomplete}
_MOST_PROBLEMS = 100
_MOST_PIECES = 1024


class Assembler:
    """Feed it chunks, and take a `snapshot()` at any time: it holds only what has not been withdrawn."""

    def __init__(self, dialect: Dialect | None = None, info: StreamInfo | None = None) -> None:
        self._chosen = dialect
        self._dialect = dialect or dialects.AI_SDK
        self.info = info or StreamInfo(dialect=self._dialect.name)
        self.ids_before_asking = self.info.ids
        self.timeline = Timeline()
        self.now = 0.0  # when the chunks in hand arrived
        self._stored_time: float | None = None
        self._ended_at: float | None = None
        self._refusal_headers: Mapping[str, str] = {}
        self._headers: Mapping[str, str] = {}
        self._told: Ended | None = None
        self._secrets: tuple[str, ...] = ()
        self._start_over()

    def _start_over(self) -> None:
        self._problems: dict[str, None] = {}
        self._reducer = Reducer(self._report, self.info.message)
        self._sources = {source.source_id: source for source in map(Source.from_wire, self.info.sources)}
        self._writing_id: str | None = None
        self._writing = GrowingText()
        self._speak(self._dialect)

    def _speak(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._ending, self.details = dialect.ending(), dialect.details(self.timeline)
        self._reducer.retires_ids = dialect.retires_ids

    def tick(self) -> None:
        """Note that chunks have just arrived."""
        self.now = self.timeline.now = self._ended_at = self._stored_time or time.time()

    def feed(self, chunks: Iterable[c.Chunk]) -> None:
        writing_id, write = self._writing_id, self._writing.pieces.append
        for chunk in chunks:
            if type(chunk) is c.TextDelta and chunk.id == writing_id and chunk.provider_metadata is None:
                write(chunk.delta)
            elif isinstance(chunk, Mark):
                self._mark(chunk)
            else:
                self._see(chunk)
                writing_id, write = self._writing_id, self._writing.pieces.append
        if len(self._writing.pieces) > _MOST_PIECES:
            self._writing.compact()

    def _mark(self, mark: Mark) -> None:
        if mark.part < len(self._reducer.texts):  # else an operator in between dropped its part
            self._reducer.texts[mark.part].marks.append(mark)

    def _see(self, chunk: c.Chunk) -> None:
        self._writing_id = None
        if type(chunk) is c.Restarted:
            self.info = attrs.evolve(self.info, after=None)
            self.timeline.finish_all()
            self._start_over()
            return
        if self._chosen is None and (owner := dialects.owning(chunk.type)):
            self.hear(Speaking(owner, guessed=True))
        self._reducer.apply(chunk)
        self._ending.see(chunk)
        self.details.see(chunk)
        self.timeline.see(chunk)
        if type(chunk) is c.TextDelta:
            self._writing_id, self._writing = chunk.id, self._reducer.open_part("text", chunk.id).text
        elif type(chunk) is Sources:
            self._sources |= {source.source_id: source for source in chunk.data.sources}
        for path in chunk.mistyped:
            self._report(f"{chunk.type}: '{path}' is missing or mistyped, and was kept as it came")

    def hear(self, notice: Notice) -> None:
        match notice:
            case Speaking() if dialects.should_adopt(notice, self._chosen):
                self._chosen = notice.dialect
                self._speak(notice.dialect)
                self.info = attrs.evolve(self.info, dialect=notice.dialect.name, ids=self._ids(self.info.ids))
            case Responded(accepted=False):
                self._refusal_headers = notice.headers
            case Responded():
                self._headers, self._refusal_headers = notice.headers, {}
                ids = self._ids(self.ids_before_asking if notice.afresh else self.info.ids)
                self.info = attrs.evolve(self.info, ids=ids, taken=True)
                self.timeline.now = time.time()
                self.timeline.finish("reconnect")
            case Reconnecting():
                self.info = attrs.evolve(self.info, reconnects=self.info.reconnects + 1)
                self.timeline.now = time.time()
                self.timeline.begin("reconnect", label=str(notice.cause))
            case ReceivedAt():
                self._stored_time = notice.time
            case Done():
                self._ending.see_done()
            case AttachedAfter():
                self.info = attrs.evolve(self.info, after=notice.cursor)
            case Ended():
                self._told = notice
            case Requesting():
                self._secrets = notice.secrets

    @property
    def over(self) -> bool:
        return self._ending.over

    @property
    def _outcome(self) -> Outcome | None:
        return self._told.outcome if self._told else self._ending.outcome

    def snapshot(self) -> Result:
        """The answer so far. Its status is `incomplete` until the end has arrived."""
        verdict = self._verdict()
        return self._result(verdict.status if verdict else self._whole_status(), self.info)

    def conclude(
        self, error: Exception | None, secrets: Iterable[str] = (), log: list[Entry] | None = None
    ) -> tuple[Result, StreamError | None]:
        """The final `Result`, and the error to raise if it is not whole. `error` is what stopped the stream."""
        outcome = self._outcome
        if isinstance(error, Incomplete) and outcome and outcome.status in (Status.FAILED, Status.CANCELLED):
            error = None  # the service's own word says more than the cut that followed it
        failure = _as_stream_error(error) if error else self._verdict()
        if failure is None:
            status = self._whole_status()
            return self._result(status, attrs.evolve(self.info, status=status), log), None
        if error is None:  # the service's own words
            secrets = [self.info.question or "", *secrets, *self._secrets]
            failure.cause, failure.code = hidden(failure.cause, secrets), failure.code and hidden(failure.code, secrets)
            failure.args = (failure.cause,)
        refused_as = Ids().filled_from(self._refusal_headers, self._dialect.id_headers).request_id
        ids = attrs.evolve(self.info.ids, request_id=self.info.ids.request_id or refused_as)
        failure.request_id = refused_as or ids.request_id
        info = attrs.evolve(self.info, ids=ids, status=failure.status, error=str(failure), error_code=failure.code)
        return attach(failure, self._result(failure.status, info, log)), failure

    def _verdict(self) -> StreamError | None:
        outcome = self._outcome
        if outcome is None:
            return Incomplete("the stream ended before the answer did")
        if not outcome.status.whole:
            return _ERRORS[outcome.status](outcome.reason[:500], code=outcome.code)
        if self.info.after is not None:
            return BeginningMissing(f"the beginning is missing: the stream was attached after cursor {self.info.after}")
        return None

    def _whole_status(self) -> Status:
        assert self._outcome
        return self._outcome.status

    def _result(self, status: Status, info: StreamInfo, log: list[Entry] | None = None) -> Result:
        message = self._reducer.message()
        marked = text_with_marks(self._reducer.standing_parts(), self._sources.values())
        result = Result(
            status=status,
            message=message,
            finish_reason=self._ending.finish_reason,
            tool_calls=[ToolCall.of(part) for part in message.parts if ToolCall.is_in(part)],
            info=info,
            log=log,
            ended_at=self._ended_at,
            timeline=list(self.timeline.spans),
            problems=[*self._problems, *marked.pop("problems")],
            **marked,
        )
        details = self.details.fields(result)
        return attrs.evolve(result, **details) if details else result

    def _ids(self, known: Ids) -> Ids:
        return known.filled_from(self._headers, self._dialect.id_headers)

    def _report(self, problem: str) -> None:
        if len(self._problems) < _MOST_PROBLEMS:
            self._problems[problem] = None


def attach(error: StreamError, result: Result) -> Result:
    """Give an error everything that did arrive."""
    error.partial = result
    error.thread_id, error.message_id = result.thread_id, result.message_id
    error.protocol_version = result.protocol_version
    error.request_id = error.request_id or result.request_id
    return result


def _as_stream_error(error: Exception) -> StreamError:
    if isinstance(error, StreamError):
        return error
    wrapped = StreamError(f"the pipeline raised {type(error).__name__}")
    wrapped.__cause__ = error
    return wrapped
