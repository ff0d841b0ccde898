"""Vera: cited clinical answers that replay from the start."""

import re
from collections.abc import Sequence

import attrs

from ssepipe.operators.answer.citations.sources import Source, Sources
from ssepipe.operators.chunks import (
    Abort,
    Chunk,
    Error,
    Finish,
    Start,
    TextDelta,
    TextEnd,
    TextStart,
    ToolInputAvailable,
)
from ssepipe.operators.chunks.base import typed
from ssepipe.operators.core.stage import Operator
from ssepipe.operators.dialects.vera.chunks import PRIVATE_CHUNKS, Suggestions, Tool, Withheld
from ssepipe.operators.dialects.vera.details import VeraDetails
from ssepipe.operators.dialects.vera.json_body import THREAD_HEADER
from ssepipe.operators.dialects.vera.recognition import is_vera
from ssepipe.operators.dialects.vera.withholding import withhold
from ssepipe.operators.protocol.dialect import Dialect, Position, Recovery, recover_if_transient
from ssepipe.operators.protocol.endings import FinishEnding
from ssepipe.operators.resolve_citations import resolver
from ssepipe.operators.values.errors import Refused
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.limits import Limits
from ssepipe.operators.values.request import Request, join_path
from ssepipe.operators.values.status import Outcome, Status

_FAILURE_CLASS = re.compile(r"\w{1,80}(?= - request )", re.ASCII)


class _Ending(FinishEnding):
    _declined = _finished = False

    def __init__(self) -> None:
        self._late_parts: set[str] = set()  # text after `finish`, which is whole only with its own end

    def see(self, chunk: Chunk) -> None:
        super().see(chunk)
        self._finished |= isinstance(chunk, Finish)
        if self._finished:
            self._see_late(chunk)
        self.settled |= isinstance(chunk, Error | Abort)
        self.closing = bool(self.outcome and not self.outcome.status.whole)  # else suggestions may follow
        self._declined |= isinstance(chunk, ToolInputAvailable) and chunk.tool_name == Tool.STOP
        if isinstance(chunk, Error) and self.outcome and (found := _FAILURE_CLASS.match(str(chunk.error_text))):
            self.outcome = attrs.evolve(self.outcome, code=found[0])
        if self._declined and self.outcome and self.outcome.status.whole:
            self.outcome = Outcome(Status.DECLINED)

    def _see_late(self, chunk: Chunk) -> None:
        if isinstance(chunk, TextStart | TextDelta):
            self._late_parts.add(chunk.id)
        elif isinstance(chunk, TextEnd):
            self._late_parts.discard(chunk.id)
            super().see(Finish())
        if self._late_parts and self.outcome and self.outcome.status.whole:
            self._reopen()


def _resume(opening: Request, position: Position) -> Request | None:
    if opening.repeatable:
        return opening
    # Until a follow-up has shown its message id, its replay cannot be told from another answer in its thread.
    is_follow_up = (typed(opening.json, dict) or {}).get("thread_id")
    if not position.ids.thread_id or (is_follow_up and not position.message_id):
        return None
    return opening.get(join_path(opening.url, "threads", position.ids.thread_id, "stream"))


def _recover(refusal: Refused, opening: Request) -> Recovery:
    if refusal.code == "THREAD_NOT_FOUND_ON_RESUME" and (typed(opening.json, dict) or {}).get("thread_id"):
        return Recovery.FAIL
    if refusal.code in ("ANSWER_NOT_SAVED", "THREAD_NOT_FOUND_ON_RESUME"):
        return Recovery.ASK_AGAIN
    return recover_if_transient(refusal, opening)


def _operators(info: StreamInfo, limits: Limits) -> Sequence[Operator[Chunk, Chunk]]:
    earlier = map(Source.from_wire, info.sources)
    return [withhold(), resolver(earlier, info.knows_all_sources, limits)]


VERA = Dialect(
    name="vera",
    resume=_resume,
    resumes="start",
    recover=_recover,
    openers=(Start.type,),
    ending=_Ending,
    id_headers={
        "thread_id": THREAD_HEADER,
        "request_id": "x-vera-request-id",
        "protocol_version": "x-vercel-ai-ui-message-stream",
    },
    chunks=(Sources, Suggestions, Withheld, *PRIVATE_CHUNKS),
    recognises=is_vera,
    operators=_operators,
    details=VeraDetails,
    starts_once=True,
    own_headers=("x-vera-request-id",),
    single_host=True,
)
"""Vera's answers."""
