"""A dialect: how one service resumes, what ends its answers, and what it adds to the stock protocol."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import attrs

from ssepipe.operators.answer.timeline import Timeline
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.chunks.stock import STOCK_CHUNKS
from ssepipe.operators.core.stage import Operator
from ssepipe.operators.protocol.endings import Ending, StockEnding
from ssepipe.operators.values.errors import Refused
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.limits import Limits
from ssepipe.operators.values.request import Request

if TYPE_CHECKING:
    from ssepipe.operators.answer.result import Result
    from ssepipe.operators.state.progress import Position


class Recovery(Enum):
    """What a refusal to resume means."""

    RETRY = auto()  # it may pass
    GIVE_UP = auto()  # the answer is incomplete
    ASK_AGAIN = auto()  # the service says that it lost the answer
    FAIL = auto()  # lost, and asking again would not be the same question


def recover_if_transient(refusal: Refused, opening: Request) -> Recovery:
    status = refusal.http_status or 0
    return Recovery.RETRY if status in (408, 425, 429) or (status >= 500 and status != 501) else Recovery.GIVE_UP


def resume_with_last_event_id(opening: Request, position: "Position") -> Request | None:
    """The standard's way: the same request again, saying where we were."""
    if position.last_event_id:
        return opening.with_header("Last-Event-ID", position.last_event_id)
    return opening if opening.repeatable else None


class Details:
    """Gathers a dialect's own additions to the `Result`. A withdrawal of everything starts a new one."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline

    def see(self, chunk: Chunk) -> None:
        """Called with every chunk, except text deltas that only continue the one before."""

    def fields(self, result: "Result") -> Mapping[str, Any]:
        """The fields of `result` to replace. Later chunks must not change what is returned."""
        return {}


@attrs.frozen(kw_only=True, slots=False, eq=False)
class Dialect:
    name: str
    # The request that goes on from `position`, given the one that opened the stream. None if there is none.
    resume: Callable[[Request, "Position"], Request | None] = resume_with_last_event_id
    # Where a resumed connection starts: after an integer SSE id, at the first chunk again, after the
    # chunks counted so far, or after an SSE id of any form.
    resumes: Literal["cursor", "start", "count", "id"] = "cursor"
    recover: Callable[[Refused, Request], Recovery] = recover_if_transient
    ending: Callable[[], Ending] = StockEnding
    # Whether a finished answer can be fetched again. If not, it is read to its end even when a sink fails.
    durable: bool = False
    # For each field of `Ids`, the response header that gives it, in lower case.
    id_headers: Mapping[str, str] = attrs.field(factory=dict)

    chunks: Sequence[type[Chunk]] = ()
    # The start of the chunk types that only this dialect uses, by which it can be recognised.
    prefix: str | None = None
    # Whether a capture's chunks, as JSON objects, are this dialect's. For one that has no prefix.
    recognises: Callable[[Sequence[dict[str, Any]]], bool] | None = None
    # Operators between the chunk log and the consumers.
    operators: Callable[[StreamInfo, Limits], Sequence[Operator[Chunk, Chunk]]] = lambda info, limits: ()
    details: Callable[[Timeline], Details] = Details
    # Whether a second `start` can only be a replay.
    starts_once: bool = False
    # Whether `finish-step` ends the life of text and reasoning ids.
    retires_ids: bool = False

    def __repr__(self) -> str:
        return f"<Dialect {self.name}>"

    def chunk_class(self, chunk_type: str) -> type[Chunk] | None:
        return self._classes.get(chunk_type)

    @cached_property
    def _classes(self) -> dict[str, type[Chunk]]:
        return {cls.type: cls for cls in (*STOCK_CHUNKS, *self.chunks)}
