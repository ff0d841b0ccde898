"""Vercel's Workflow chat transport: stock chunks, resumed by their index. It uses only public names."""

from typing import Unpack

from ssepipe import AiSdk, AskOptions, Dialect, Ids, Position, Request, Stream, StreamInfo, join_path
from ssepipe.operators.dialects import AI_SDK, FinishEnding


def resume(opening: Request, position: Position) -> Request | None:
    if opening.repeatable:  # attached to a run, so this is the stream's URL already
        url = opening.url
    elif position.ids.run_id:
        url = join_path(opening.url, position.ids.run_id, "stream")
    else:  # no response has named the run
        return None
    return opening.get(url.update_query(startIndex=position.count))


WORKFLOW = Dialect(
    name="workflow",
    resume=resume,
    resumes="count",
    ending=FinishEnding,  # a connection may close, even with [DONE], long before `finish`
    durable=True,
    id_headers={**AI_SDK.id_headers, "run_id": "x-workflow-run-id"},
)


class Workflow(AiSdk):
    dialect = WORKFLOW

    def run(self, run_id: str, **options: Unpack[AskOptions]) -> Stream:
        """Read a run from its beginning, whether or not it has finished."""
        request = Request("GET", join_path(self.url, run_id, "stream"))
        return self.open(request, WORKFLOW, StreamInfo(stream_id=run_id, ids=Ids(run_id=run_id)), **options)
