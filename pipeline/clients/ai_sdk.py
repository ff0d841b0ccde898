"""The client for any stock AI SDK chat endpoint."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from ssepipe.clients.ai_sdk_chat import Chat
from ssepipe.clients.base import AskOptions, ClientOptions, setting
from ssepipe.clients.batching import AsksMany
from ssepipe.http.key_source import ApiKey
from ssepipe.operators.answer.result import Result
from ssepipe.operators.dialects import AI_SDK
from ssepipe.operators.values.info import Ids, StreamInfo, fingerprint
from ssepipe.operators.values.request import Request, join_path
from ssepipe.stream.stream import Stream


class AiSdk(AsksMany):
    """Asks a chat endpoint at `url`, or else at AI_SDK_URL.

    `api_key` is sent as a bearer token.
    `body` holds fields of the endpoint's own, such as a model name, to send with every request.

    Attributes:
        last_batch: The latest batch that has ended, however it did. After Ctrl-C, it holds what had finished.
        url: The endpoint's address.
        body: The fields that are sent with every request.
    """

    dialect = AI_SDK

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: ApiKey | None = None,
        body: Mapping[str, Any] | None = None,
        **options: Unpack[ClientOptions],
    ) -> None:
        super().__init__(**options)
        if api_key:
            self._use_key(api_key, "Authorization", "Bearer ")
        self.url = setting(url, "url", "AI_SDK_URL")
        self.body = dict(body or {})

    def ask(
        self,
        question: str,
        *,
        chat_id: str | None = None,
        history: Iterable[Mapping[str, Any]] = (),
        body: Mapping[str, Any] | None = None,
        **options: Unpack[AskOptions],
    ) -> Stream:
        """Send one message, after the UI messages in `history`."""
        return self.chat(chat_id, history=history, body=body).ask(question, **options)

    def chat(
        self,
        chat_id: str | None = None,
        *,
        history: Iterable[Mapping[str, Any]] = (),
        body: Mapping[str, Any] | None = None,
    ) -> Chat:
        """A conversation that keeps its history, and sends it with each turn."""
        return Chat(self, chat_id, history, {**self.body, **(body or {})})

    def follow_up_options(self, result: Result, options: Mapping[str, Any]) -> dict[str, Any]:
        """The same chat, with `result` and its question added to the history."""
        asked = {"role": "user", "parts": [{"type": "text", "text": result.info.question}]}
        return {"chat_id": result.thread_id, "history": [*options.get("history", ()), asked, result.message.to_dict()]}

    def attach(self, chat_id: str, **options: Unpack[AskOptions]) -> Stream:
        """Read the answer that a chat is generating, from its beginning. It asks nothing."""
        info = StreamInfo(fingerprint=fingerprint({"attach": chat_id}), ids=Ids(thread_id=chat_id))
        return self.open(Request("GET", join_path(self.url, chat_id, "stream")), self.dialect, info, **options)
