"""The AI SDK's own protocol, and event streams that are not UI messages at all."""

from typing import TYPE_CHECKING

from ssepipe.operators.chunks.base import typed
from ssepipe.operators.protocol.dialect import Dialect, resume_with_last_event_id
from ssepipe.operators.protocol.endings import Ending
from ssepipe.operators.values.request import Request, join_path

if TYPE_CHECKING:
    from ssepipe.operators.state.progress import Position

ID_HEADERS = {"protocol_version": "x-vercel-ai-ui-message-stream", "request_id": "x-request-id"}


def _resume(opening: Request, position: "Position") -> Request | None:
    if opening.repeatable:
        return opening
    body = typed(opening.json, dict) or {}
    chat_id = position.ids.thread_id or typed(body.get("id"), str)
    # Until a later turn is known to have been taken, the chat's latest stream may be the turn before.
    later_turn = len(body.get("messages", ())) > 1 or body.get("trigger") == "regenerate-message"
    if not chat_id or (later_turn and not position.accepted):
        return None
    return opening.get(join_path(opening.url, chat_id, "stream"))


def _resume_numbered(opening: Request, position: "Position") -> Request | None:
    request = _resume(opening, position)
    return request and resume_with_last_event_id(request, position)


AI_SDK = Dialect(name="ai-sdk", resume=_resume, resumes="start", id_headers=ID_HEADERS)
# Stock chunks from a server that numbers its frames and honours `Last-Event-ID`.
NUMBERED = Dialect(name="ai-sdk-numbered", resume=_resume_numbered, id_headers=ID_HEADERS)
PLAIN = Dialect(name="sse", resumes="id", ending=Ending)
