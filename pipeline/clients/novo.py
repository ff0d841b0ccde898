"""The client for Novo's long agent runs."""

from typing import Unpack

from ssepipe.clients.base import AskOptions, Client, ClientOptions, setting
from ssepipe.operators.dialects import NOVO
from ssepipe.operators.info import Ids, StreamInfo
from ssepipe.operators.request import Request, join_path
from ssepipe.stream import Stream


class Novo(Client):
    def __init__(
        self, api_key: str | None = None, base_url: str | None = None, **options: Unpack[ClientOptions]
    ) -> None:
        super().__init__(**options)
        self.headers["Authorization"] = "Bearer " + setting(api_key, "api_key", "NOVO_API_KEY")
        self._runs = join_path(setting(base_url, "base_url", "NOVO_BASE_URL"), "v1", "runs")

    def run(self, run_id: str, *, after: int | None = None, **options: Unpack[AskOptions]) -> Stream:
        """Attach to a run, from its beginning or after a cursor."""
        info = StreamInfo(stream_id=run_id, after=after, ids=Ids(run_id=run_id))
        return self.open(Request("GET", join_path(self._runs, run_id, "stream")), NOVO, info, **options)
