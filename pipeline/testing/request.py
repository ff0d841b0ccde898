"""A request, as the server received it."""

from collections.abc import Mapping
from typing import Any, Literal, TypeVar

import attrs

from ssepipe.testing.faults import Fault

Service = Literal["vera", "novo", "ai-sdk", "workflow", "openai-chat", "openai-responses", "anthropic", "gemini"]
MODEL_SERVICES = ("openai-chat", "openai-responses", "anthropic", "gemini")
F = TypeVar("F", bound=Fault)


@attrs.define
class Request:
    """One entry of `Server.requests`. Its repr leaves out the key and the question.

    Attributes:
        service: The protocol of the endpoint.
        method: `GET` or `POST`.
        path: The path, without the query.
        query: The query's parameters.
        headers: The headers. Names match in any case.
        json: The body, or an empty dict if it is not a JSON object.
        attempt: How many earlier requests had the same question or, for a GET, the same path.
        seed: Decides this request's ids and random faults, whatever other requests come between.
        faults: The faults that it was given.
        status: The status of the reply, or None if none was sent.
    """

    service: Service
    method: str
    path: str
    query: Mapping[str, str]
    headers: Mapping[str, str] = attrs.field(repr=False)
    json: dict[str, Any] = attrs.field(repr=False)
    attempt: int = 0
    seed: str = attrs.field(default="", repr=False)
    faults: tuple[Fault, ...] = ()
    status: int | None = None

    @property
    def conversation(self) -> list[object]:
        """The messages of a chat, in the service's own form."""
        field = {"openai-responses": "input", "gemini": "contents"}.get(self.service, "messages")
        match self.json.get(field):
            case str(text) if field == "input":
                return [{"role": "user", "content": text}]
            case list(messages):
                return messages
        return []

    @property
    def question(self) -> str | None:
        """Vera's `question`, or the text of the last user message of a chat."""
        if self.service == "vera":
            question = self.json.get("question")
            return question if isinstance(question, str) else None
        texts = map(_user_text, reversed(self.conversation))
        return next((text for text in texts if text is not None), None)

    @property
    def has_tool_result(self) -> bool:
        """Whether something follows the question, as the result of a tool does."""
        return any(_user_text(message) is None for message in self.conversation[-1:])

    @property
    def wants_replay(self) -> bool:
        """Whether this asks for an answer again from its first frame."""
        return self.method == "GET" and self.service in ("vera", "ai-sdk")

    def fault(self, kind: type[F]) -> F | None:
        """This request's fault of that kind, if it has one."""
        return next((fault for fault in self.faults if isinstance(fault, kind)), None)


def _user_text(message: object) -> str | None:
    if isinstance(message, dict) and message.get("role", "user") == "user":
        match message.get("parts", message.get("content")):
            case str(text):
                return text
            case [{"type": "tool_result"} | {"functionResponse": _}, *_]:
                return None
            case list(parts):
                return "".join(map(_text_of, parts))
    return None


def _text_of(part: object) -> str:
    match part:
        case {"text": str(text)}:
            return text
    return ""
