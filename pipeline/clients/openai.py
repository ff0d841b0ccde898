"""The clients for OpenAI's two protocols, and for servers that are compatible with them."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

import attrs
from reactivex import operators as ops
from yarl import URL

from ssepipe.clients.base import AskOptions, ClientOptions
from ssepipe.clients.model import ModelClient
from ssepipe.http.key_source import ApiKey
from ssepipe.operators.dialects.openai_chat import OPENAI_CHAT
from ssepipe.operators.dialects.openai_responses import OPENAI_RESPONSES
from ssepipe.operators.protocol.dialect import Dialect
from ssepipe.operators.values.info import Ids, StreamInfo, fingerprint
from ssepipe.operators.values.json_text import Json
from ssepipe.operators.values.request import Request, join_path
from ssepipe.stream.stream import Stream

_IN_BACKGROUND = attrs.evolve(OPENAI_RESPONSES, durable=True)


class _OpenAI(ModelClient):
    _VENDOR_URL = "https://api.openai.com/v1"
    _URL_VARIABLE = "OPENAI_BASE_URL"
    _KEY_VARIABLES = ("OPENAI_API_KEY",)
    _HEADER_VARIABLES = (("openai-organization", "OPENAI_ORG_ID"), ("openai-project", "OPENAI_PROJECT_ID"))


class OpenAIChat(_OpenAI):
    """Asks a model by Chat Completions, at OpenAI or at any compatible server.

    The key and the address default to OPENAI_API_KEY and OPENAI_BASE_URL. `ModelClient` describes the arguments.
    """

    dialect = OPENAI_CHAT

    def _endpoint(self, model: str) -> tuple[URL, Json]:
        fields = {"model": model, "stream": True, "stream_options": {"include_usage": True}}
        return join_path(self._base_url, "chat", "completions"), fields

    def _messages(self, rebuilt: Json) -> list[Json]:
        return [{"role": "assistant", "content": None if "tool_calls" in rebuilt else "", **rebuilt}]


class OpenAIResponses(_OpenAI):
    """Asks a model by the Responses API.

    The key and the address default to OPENAI_API_KEY and OPENAI_BASE_URL. `ModelClient` describes the arguments.
    With `background=True` the service stores each answer, so that a cut one can be resumed.
    """

    dialect = OPENAI_RESPONSES
    _MESSAGES = "input"

    def __init__(
        self,
        model: str,
        api_key: ApiKey | None = None,
        base_url: str | None = None,
        *,
        background: bool = False,
        body: Mapping[str, Any] | None = None,
        **options: Unpack[ClientOptions],
    ) -> None:
        super().__init__(model, api_key, base_url, body=body, **options)
        if background:
            self.body["background"] = True

    def ask(
        self,
        question: str | None = None,
        *,
        history: Iterable[Mapping[str, Any]] = (),
        body: Mapping[str, Any] | None = None,
        background: bool | None = None,
        **options: Unpack[AskOptions],
    ) -> Stream:
        """Ask a question, as `ModelClient.ask` does. `background` replaces the client's setting."""
        if background is not None:
            body = {**(body or {}), "background": background or None}
        return super().ask(question, history=history, body=body, **options)

    def attach(self, response_id: str, **options: Unpack[AskOptions]) -> Stream:
        """Read a stored response from its beginning, whether or not it has finished. It asks nothing."""
        url = join_path(self._base_url, "responses", response_id).update_query(stream="true")
        info = StreamInfo(fingerprint=fingerprint({"attach": response_id}), ids=Ids(run_id=response_id))
        return self.open(Request("GET", url), _IN_BACKGROUND, info, **options)

    async def cancel(self, response_id: str) -> None:
        """Stop a background response, which otherwise runs on when its stream is closed.

        Raises:
            Refused: The service does not know the response, or cannot cancel it.
        """
        url = join_path(self._base_url, "responses", response_id, "cancel")
        request = self.authorised(Request("POST", url, accept="application/json"))
        await self.transport.stream(request).pipe(ops.count())

    def _endpoint(self, model: str) -> tuple[URL, Json]:
        return join_path(self._base_url, "responses"), {"model": model, "stream": True}

    def _messages(self, rebuilt: Json) -> list[Json]:
        return list(rebuilt.get("output", ()))

    def _dialect_for(self, body: Json) -> Dialect:
        return _IN_BACKGROUND if body.get("background") else self.dialect
