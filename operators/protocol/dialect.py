"""A dialect: how one service resumes, what ends its answers, and how its events become chunks."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from functools import cached_property
from typing import Any, Literal

import attrs

from ssepipe.operators.answer.details import Details
from ssepipe.operators.answer.timeline import Timeline
from ssepipe.operators.chunks import Chunk, Event
from ssepipe.operators.chunks.stock import STOCK_CHUNKS
from ssepipe.operators.core.stage import Operator
from ssepipe.operators.protocol.endings import Ending, StockEnding
from ssepipe.operators.protocol.translator import Translator
from ssepipe.operators.values.errors import KEY_REFUSED, Refused
from ssepipe.operators.values.info import Ids, StreamInfo
from ssepipe.operators.values.limits import Limits
from ssepipe.operators.values.request import Request


@attrs.frozen(kw_only=True)
class Position:
    """How far a stream has got, for a dialect's `resume`.

    Attributes:
        ids: The ids that the service has given the stream.
        message_id: The id in the answer's `start` chunk, if that has arrived.
        count: How many chunks the service has sent.
        cursor: The latest integer id.
        last_event_id: The latest id of any form, for the `Last-Event-ID` header.
        accepted: Whether the service is known to have taken the opening request.
    """

    ids: Ids = Ids()
    message_id: str | None = None
    count: int = 0
    cursor: int | None = None
    last_event_id: str = ""
    accepted: bool = False


class Recovery(Enum):
    """What to do about a refused request.

    Attributes:
        RETRY: The refusal may pass.
        GIVE_UP: The answer is incomplete.
        ASK_AGAIN: The service says that it lost the answer.
        FAIL: The answer is lost, and asking again would not be the same question.
    """

    RETRY = auto()
    GIVE_UP = auto()
    ASK_AGAIN = auto()
    FAIL = auto()


def recover_if_transient(refusal: Refused, opening: Request) -> Recovery:
    """Retry on 408, 425, 429 and 5xx but 501, and on a page in place of the stream, as during maintenance."""
    status = refusal.http_status or 0
    transient = status in (200, 408, 425, 429) or (status >= 500 and status != 501)
    return Recovery.RETRY if transient else Recovery.GIVE_UP


def resume_with_last_event_id(opening: Request, position: Position) -> Request | None:
    """The standard's way: the same request again, saying where we were."""
    if position.last_event_id:
        return opening.with_header("Last-Event-ID", position.last_event_id)
    return opening if opening.repeatable else None


def never(opening: Request, position: Position) -> None:
    """The `resume` of a service that cannot resume."""


def refused_for_key_or_rate(refusal: Refused) -> bool:
    """No service takes a request that it refuses with 401, 402, 403 or 429."""
    return refusal.http_status in (*KEY_REFUSED, 429)


@attrs.frozen(kw_only=True, slots=False, eq=False)
class Dialect:
    """All that is particular to one service's streams. It is a value: `attrs.evolve` makes a variant.

    Attributes:
        name: What captures and stores record it as.
        provider: The service's name in traces and metrics, if it is not `name`.
        resume: The request that goes on from a position, given the one that opened the stream. None if there is none.
        resumes: Where a resumed connection starts, which decides how repeats are dropped.
        fallback: Takes the place of `resume` once that has been refused for good: another way to get the rest.
        recover: What to do about a refusal, given the opening request.
        not_taken: Whether a refused question was surely not taken. Only such a one is sent again.
        durable: Whether a finished answer can be fetched again. If not, it is read to its end even when a sink fails.
        openers: The chunk types of which one begins every answer. A stream without one is a tail.
        ending: Makes the `Ending` that watches an answer for its end.
        starts_once: Whether a second `start` can only be a replay or another answer.
        id_headers: For each field of `Ids`, the response header that gives it, in lower case.
        ids_in: The ids that one of the `openers` gives.
        preprocess: Makes an operator for each connection's bytes, for a service that strays from the event-stream
            grammar.
        chunks: The chunk classes that it adds to the stock ones.
        translator: For another protocol than the AI SDK's: makes the `Translator` that turns an answer's events into
            chunks.
        cursor_of: With a translator: the cursor of an event that has it in its body.
        operators: Makes the operators between the chunk log and the consumers.
        details: Makes the `Details` that fill its own fields of the `Result`.
        retires_ids: Whether `finish-step` ends the life of text and reasoning ids.
        prefix: The start of the chunk types that only this dialect uses.
        own_headers: The response headers that only this service sends, in lower case.
        recognises: Whether a capture is this dialect's, given the JSON objects of some of its events.
        single_host: Whether one host is one service, whatever the port. A batch's keys then leave the port out.
    """

    name: str
    provider: str | None = None

    resume: Callable[[Request, Position], Request | None] = resume_with_last_event_id
    resumes: Literal["id", "cursor", "count", "start", "never"] = "id"
    fallback: Callable[[Request, Position], Request | None] = never
    recover: Callable[[Refused, Request], Recovery] = recover_if_transient
    not_taken: Callable[[Refused], bool] = refused_for_key_or_rate
    durable: bool = False

    openers: Sequence[str] = ()
    ending: Callable[[], Ending] = StockEnding
    starts_once: bool = False
    id_headers: Mapping[str, str] = attrs.field(factory=dict)
    ids_in: Callable[[Chunk], Ids] = lambda opener: Ids()

    preprocess: Callable[[Limits], Operator[bytes, bytes]] | None = None
    chunks: Sequence[type[Chunk]] = ()
    translator: Callable[[], Translator] | None = None
    cursor_of: Callable[[Event], int | None] | None = None
    operators: Callable[[StreamInfo, Limits], Sequence[Operator[Chunk, Chunk]]] = lambda info, limits: ()
    details: Callable[[Timeline], Details] = Details
    retires_ids: bool = False

    prefix: str | None = None
    own_headers: Sequence[str] = ()
    recognises: Callable[[Sequence[dict[str, Any]]], bool] | None = None
    single_host: bool = False

    def __repr__(self) -> str:
        return f"<Dialect {self.name}>"

    @property
    def needs_integer_ids(self) -> bool:
        """Whether its cursors are the frames' ids."""
        return self.resumes == "cursor" and not self.cursor_of

    def chunk_class(self, chunk_type: str) -> type[Chunk] | None:
        """The class for a chunk type, if the dialect has one."""
        return self._classes.get(chunk_type)

    @cached_property
    def _classes(self) -> dict[str, type[Chunk]]:
        return {cls.type: cls for cls in (*STOCK_CHUNKS, *self.chunks)}


PLAIN = Dialect(name="sse", ending=Ending)
"""Any event stream, read as a browser reads it."""
