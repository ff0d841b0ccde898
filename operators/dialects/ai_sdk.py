"""The AI SDK's own protocol."""

from ssepipe.operators.chunks.base import typed
from ssepipe.operators.protocol.dialect import Dialect, Position, resume_with_last_event_id
from ssepipe.operators.values.request import Request, join_path

_ID_HEADERS = {"protocol_version": "x-vercel-ai-ui-message-stream", "request_id": "x-request-id"}


def _resume(opening: Request, position: Position) -> Request | None:
    if opening.repeatable:
        return opening
    body = typed(opening.json, dict) or {}
    chat_id = position.ids.thread_id or typed(body.get("id"), str)
    # Until a later turn has begun to arrive, its replay cannot be told from that of another turn.
    later_turn = len(body.get("messages", ())) > 1 or body.get("trigger") == "regenerate-message"
    if not chat_id or (later_turn and not (position.count or position.message_id)):
        return None
    return opening.get(join_path(opening.url, chat_id, "stream"))


def _resume_numbered(opening: Request, position: Position) -> Request | None:
    request = _resume(opening, position)
    return request and resume_with_last_event_id(request, position)


AI_SDK = Dialect(name="ai-sdk", resume=_resume, resumes="start", id_headers=_ID_HEADERS)
"""The stock protocol."""
NUMBERED = Dialect(name="ai-sdk-numbered", resume=_resume_numbered, id_headers=_ID_HEADERS)
"""Stock chunks from a server that gives its frames ids, of any form, and honours `Last-Event-ID`."""
