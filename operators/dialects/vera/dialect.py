"""Vera: cited clinical answers that replay from the start."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ssepipe.operators.chunks import Abort, Chunk, Error, ToolInputAvailable
from ssepipe.operators.chunks.base import typed
from ssepipe.operators.citations.resolve import resolve_citations
from ssepipe.operators.citations.sources import Source, Sources
from ssepipe.operators.dialects.base import Dialect, Recovery, recover_if_transient
from ssepipe.operators.dialects.endings import FinishEnding
from ssepipe.operators.dialects.vera.recognition import is_vera
from ssepipe.operators.errors import Refused
from ssepipe.operators.info import StreamInfo
from ssepipe.operators.limits import Limits
from ssepipe.operators.request import Request, join_path
from ssepipe.operators.stage import Operator
from ssepipe.operators.status import Outcome, Status

if TYPE_CHECKING:
    from ssepipe.operators.position import Position


class _Ending(FinishEnding):
    _declined = False

    def see(self, chunk: Chunk) -> None:
        super().see(chunk)
        self.settled |= isinstance(chunk, Error | Abort)
        self._declined |= isinstance(chunk, ToolInputAvailable) and chunk.tool_name == "stop"
        if self._declined and self.outcome and self.outcome.status.whole:
            self.outcome = Outcome(Status.DECLINED)


def _resume(opening: Request, position: "Position") -> Request | None:
    if opening.repeatable:
        return opening
    thread_id = position.ids.thread_id
    return opening.get(join_path(opening.url, "threads", thread_id, "stream")) if thread_id else None


def _recover(refusal: Refused, opening: Request) -> Recovery:
    if refusal.code == "THREAD_NOT_FOUND_ON_RESUME" and (typed(opening.json, dict) or {}).get("thread_id"):
        return Recovery.FAIL
    if refusal.code in ("ANSWER_NOT_SAVED", "THREAD_NOT_FOUND_ON_RESUME"):
        return Recovery.ASK_AGAIN
    return recover_if_transient(refusal, opening)


def _operators(info: StreamInfo, limits: Limits) -> Sequence[Operator[Chunk, Chunk]]:
    earlier = map(Source.from_wire, info.sources)
    return [resolve_citations(earlier, knows_all_sources=info.knows_all_sources, limits=limits)]


VERA = Dialect(
    name="vera",
    resume=_resume,
    resumes="start",
    recover=_recover,
    ending=_Ending,
    id_headers={
        "thread_id": "x-thread-id",
        "request_id": "x-vera-request-id",
        "protocol_version": "x-vercel-ai-ui-message-stream",
    },
    chunks=(Sources,),
    recognises=is_vera,
    operators=_operators,
)
