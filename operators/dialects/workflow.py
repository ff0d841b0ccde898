"""Vercel's Workflow chat transport: stock chunks, resumed by their index."""

from ssepipe.operators.dialects.ai_sdk import AI_SDK
from ssepipe.operators.protocol.dialect import Dialect, Position
from ssepipe.operators.protocol.endings import FinishEnding
from ssepipe.operators.values.request import Request, join_path


def _resume(opening: Request, position: Position) -> Request | None:
    if opening.repeatable:  # attached to a run, so this is the stream's URL already
        url = opening.url
    elif position.ids.run_id:
        url = join_path(opening.url, position.ids.run_id, "stream")
    else:  # no response has named the run
        return None
    return opening.get(url.update_query(startIndex=position.count))


WORKFLOW = Dialect(
    name="workflow",
    resume=_resume,
    resumes="count",
    ending=FinishEnding,  # a connection may close, even with [DONE], long before `finish`
    durable=True,
    id_headers={**AI_SDK.id_headers, "run_id": "x-workflow-run-id"},
    own_headers=["x-workflow-run-id"],
)
"""Vercel's Workflow chat transport."""
