"""A request, as the server received it."""

from collections.abc import Mapping
from typing import Any, Literal, TypeVar

import attrs

from ssepipe.testing.faults import Fault

Service = Literal["vera", "novo", "ai-sdk", "workflow"]
F = TypeVar("F", bound=Fault)


@attrs.define
class Request:
    """One entry of `Server.requests`. Its repr leaves out the key and the question."""

    service: Service
    method: str
    path: str
    query: Mapping[str, str]
    headers: Mapping[str, str] = attrs.field(repr=False)  # names match in any case
    json: dict[str, Any] = attrs.field(repr=False)  # empty unless the body is a JSON object
    attempt: int = 0  # earlier requests with the same question or, for a GET, the same path
    seed: str = attrs.field(default="", repr=False)  # the same whatever other requests come between
    faults: tuple[Fault, ...] = ()
    status: int | None = None

    @property
    def question(self) -> str | None:
        """Vera's `question`, or the text of the last user message of a chat."""
        match self.json:
            case {"question": str(question)} if self.service == "vera":
                return question
            case {"messages": list(messages)} if self.service != "vera":
                for message in reversed(messages):
                    match message:
                        case {"role": "user", "parts": list(parts)}:
                            return "".join(map(_text_of, parts))
        return None

    @property
    def wants_replay(self) -> bool:
        """Whether this asks for an answer again from its first frame."""
        return self.method == "GET" and self.service in ("vera", "ai-sdk")

    def fault(self, kind: type[F]) -> F | None:
        """This request's fault of that kind, if it has one."""
        return next((fault for fault in self.faults if isinstance(fault, kind)), None)


def _text_of(part: object) -> str:
    match part:
        case {"type": "text", "text": str(text)}:
            return text
    return ""
