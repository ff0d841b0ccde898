"""The client for Vercel's Workflow chat transport."""

from typing import Unpack

from ssepipe.clients.ai_sdk import AiSdk
from ssepipe.clients.base import AskOptions
from ssepipe.operators.dialects.workflow import WORKFLOW
from ssepipe.operators.values.info import Ids, StreamInfo
from ssepipe.operators.values.request import Request, join_path
from ssepipe.stream.stream import Stream


class Workflow(AiSdk):
    """An `AiSdk` client for Vercel's Workflow transport, whose runs resume at a chunk's index and can be read again."""

    dialect = WORKFLOW

    def run(self, run_id: str, **options: Unpack[AskOptions]) -> Stream:
        """Read a run from its beginning, whether or not it has finished."""
        request = Request("GET", join_path(self.url, run_id, "stream"))
        return self.open(request, WORKFLOW, StreamInfo(stream_id=run_id, ids=Ids(run_id=run_id)), **options)
