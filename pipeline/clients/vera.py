"""The client for Vera's cited clinical answers."""

import os
from typing import Unpack

from ssepipe.clients.base import AskOptions, Client, ClientOptions, fingerprint, setting
from ssepipe.operators.dialects import VERA
from ssepipe.operators.info import StreamInfo
from ssepipe.operators.request import Request, join_path
from ssepipe.stream import Stream

BASE_URL = "https://www.verahealth.ai"


class Vera(Client):
    def __init__(
        self, api_key: str | None = None, base_url: str | None = None, **options: Unpack[ClientOptions]
    ) -> None:
        super().__init__(**options)
        self.headers["x-api-key"] = setting(api_key, "api_key", "VERA_API_KEY")
        self._url = join_path(base_url or os.environ.get("VERA_BASE_URL") or BASE_URL, "api", "chat", "v3")

    def ask(self, question: str, **options: Unpack[AskOptions]) -> Stream:
        body = {"question": question}
        info = StreamInfo(question=question, fingerprint=fingerprint(body))
        return self.open(Request("POST", self._url, json=body), VERA, info, **options)
