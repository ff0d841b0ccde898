"""The client for any stock AI SDK chat endpoint."""

import uuid
from typing import Unpack

from ssepipe.clients.base import AskOptions, Client, ClientOptions, fingerprint
from ssepipe.operators.dialects import AI_SDK
from ssepipe.operators.info import Ids, StreamInfo
from ssepipe.operators.request import Request
from ssepipe.stream import Stream


class AiSdk(Client):
    def __init__(self, url: str, **options: Unpack[ClientOptions]) -> None:
        super().__init__(**options)
        self._url = url

    def ask(self, question: str, **options: Unpack[AskOptions]) -> Stream:
        chat_id = uuid.uuid4().hex
        message = {"id": uuid.uuid4().hex, "role": "user", "parts": [{"type": "text", "text": question}]}
        body = {"id": chat_id, "messages": [message], "trigger": "submit-message"}
        info = StreamInfo(question=question, fingerprint=fingerprint(question), ids=Ids(thread_id=chat_id))
        return self.open(Request("POST", self._url, json=body), AI_SDK, info, **options)
