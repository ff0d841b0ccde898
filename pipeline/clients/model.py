"""What the clients of the model APIs share: the key, the address, and asking."""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Unpack

import attrs
from yarl import URL

from ssepipe.clients.base import AskOptions, ClientOptions
from ssepipe.clients.batching import AsksMany
from ssepipe.http.key_source import ApiKey
from ssepipe.http.redirect import same_origin
from ssepipe.operators.answer.result import Result
from ssepipe.operators.dialects.models.fields import without
from ssepipe.operators.dialects.models.turns import rebuild
from ssepipe.operators.protocol.dialect import Dialect
from ssepipe.operators.values.errors import UsageError
from ssepipe.operators.values.info import StreamInfo, fingerprint
from ssepipe.operators.values.json_text import Json
from ssepipe.operators.values.request import Request, join_path
from ssepipe.operators.values.status import Status
from ssepipe.stream.stream import Stream

_KEY_HEADERS = {"authorization", "api-key", "x-api-key", "x-goog-api-key"}


class ModelClient(AsksMany):
    """Asks one model.

    Args:
        model: The model's name.
        api_key: The key, or a function that returns it. By default the one in the vendor's variable, which goes only
            to the vendor's host or to the base URL in the environment. Any other server then gets no key.
        base_url: By default the one in the vendor's variable, or else the vendor's own.
        body: Fields to send with every request, in the vendor's form.

    Raises:
        UsageError: There is no key for the vendor's own host.

    Attributes:
        dialect: The dialect that its streams are read in.
        last_batch: The latest batch that has ended, however it did. After Ctrl-C, it holds what had finished.
    """

    dialect: Dialect
    _VENDOR_URL: ClassVar[str]
    _URL_VARIABLE: ClassVar[str]
    _KEY_VARIABLES: ClassVar[Sequence[str]]
    _KEY_HEADER: ClassVar[tuple[str, str]] = ("Authorization", "Bearer ")  # its name, and what precedes the key
    _HEADERS: ClassVar[Sequence[tuple[str, str]]] = ()
    _HEADER_VARIABLES: ClassVar[Sequence[tuple[str, str]]] = ()  # headers that go with the environment's key
    _MESSAGES: ClassVar[str] = "messages"  # the field that holds the conversation

    def __init__(
        self,
        model: str,
        api_key: ApiKey | None = None,
        base_url: str | None = None,
        *,
        body: Mapping[str, Any] | None = None,
        **options: Unpack[ClientOptions],
    ) -> None:
        super().__init__(**options)
        if not isinstance(model, str) or not model.strip():
            raise UsageError("the first argument must be the model's name")
        self.model, self.body = model, dict(body or {})
        usual_url = from_environment(self._URL_VARIABLE) or self._VENDOR_URL
        self._base_url = join_path(base_url or usual_url)
        given = {name.lower() for name in self.headers}
        defaults = dict(self._HEADERS)
        if api_key is None and _KEY_HEADERS.isdisjoint(given) and (api_key := self._key_from_environment(usual_url)):
            defaults |= {name: from_environment(variable) for name, variable in self._HEADER_VARIABLES}
        self.headers |= {name: value for name, value in defaults.items() if value and name not in given}
        if api_key:
            self._use_key(api_key, *self._KEY_HEADER)

    def _key_from_environment(self, usual_url: str) -> str | None:
        at_vendor = same_origin(self._base_url, join_path(self._VENDOR_URL))
        if not (at_vendor or same_origin(self._base_url, join_path(usual_url))):
            return None
        key = next(filter(None, map(from_environment, self._KEY_VARIABLES)), None)
        if at_vendor and not key:
            raise UsageError(f"pass api_key= or set the environment variable {self._KEY_VARIABLES[0]}")
        return key

    def ask(
        self,
        question: str | None = None,
        *,
        history: Iterable[Mapping[str, Any]] = (),
        body: Mapping[str, Any] | None = None,
        **options: Unpack[AskOptions],
    ) -> Stream:
        """Ask a question.

        Args:
            question: The user's text. Leave it out if `history` ends with what is to be answered, such as tool results.
            history: The earlier messages, in the vendor's form. `turn` gives those of an answer.
            body: Fields of the request, in the vendor's form. They replace the client's, and None leaves one out.

        Raises:
            UsageError: There is nothing to ask, or `body` holds the conversation or turns streaming off.
        """
        if not isinstance(question, str | None) or isinstance(history, str | Mapping):
            raise UsageError("the question must be text, and history= a list of messages")
        messages = [*history, *([] if question is None else [self._user_message(question)])]
        if not messages:
            raise UsageError("pass a question, or history=")
        given = {**self.body, **(body or {})}
        if self._MESSAGES in given:
            raise UsageError(f"pass the conversation as history=, not as {self._MESSAGES!r} in body=")
        if given.get("stream", True) is not True:
            raise UsageError("answers are always streamed: leave 'stream' out of body=")
        model = given.pop("model", None) or self.model
        url, defaults = self._endpoint(model)
        fields = {name: value for name, value in (defaults | given).items() if value is not None}
        # A copy, since the request is sent later and callers go on appending to their history.
        sent = copy.deepcopy({**fields, self._MESSAGES: messages})
        try:
            digest = fingerprint([self.dialect.name, model, sent])
        except TypeError:
            raise UsageError("history= and body= must hold only JSON values") from None
        recorded = {"model": model, **without(sent, self._MESSAGES, "stream", "stream_options")}
        info = StreamInfo(question=question, fingerprint=digest, options=recorded)
        return self.open(Request("POST", url, json=sent), self._dialect_for(sent), info, **options)

    def authorised(self, request: Request, headers: Mapping[str, str] | None = None) -> Request:
        """As `Client.authorised`. A key in `headers` replaces the client's, whichever header either is in."""
        request, given = super().authorised(request, headers), {name.lower() for name in headers or ()}
        replaced = _KEY_HEADERS - given if _KEY_HEADERS & given else set()
        return attrs.evolve(request, headers={n: v for n, v in request.headers.items() if n.lower() not in replaced})

    def turn(self, result: Result) -> list[Json]:
        """An answer as messages in the vendor's form, with its signatures, to add to `history`.

        Raises:
            UsageError: The result is another service's, the model did not finish it, or a tool call in it is broken.
        """
        if result.info.dialect != self.dialect.name:
            raise UsageError(f"the result is not one of the {self.dialect.name} dialect")
        finished = result.status.whole or (result.status is Status.INCOMPLETE and result.finish_reason)
        if not finished or any(call.state in ("input-streaming", "output-error") for call in result.tool_calls):
            raise UsageError("only a turn that the model finished, with whole tool calls, can be sent back")
        try:
            return self._messages(rebuild(result.message))
        except LookupError:
            raise UsageError("parts of the answer were removed, so it cannot be sent back") from None

    def follow_up_options(self, result: Result, options: Mapping[str, Any]) -> dict[str, Any]:
        """The options that ask a follow-up to `result`, given those that it was asked with."""
        asked = [] if result.info.question is None else [self._user_message(result.info.question)]
        return {**options, "history": [*options.get("history", ()), *asked, *self.turn(result)]}

    def _endpoint(self, model: str) -> tuple[URL, Json]:
        """The URL to ask at, and the fields to send unless `body` has others."""
        raise NotImplementedError

    def _messages(self, rebuilt: Json) -> list[Json]:
        raise NotImplementedError

    def _user_message(self, text: str) -> Json:
        return {"role": "user", "content": text}

    def _dialect_for(self, body: Json) -> Dialect:
        return self.dialect


def from_environment(variable: str) -> str:
    return os.environ.get(variable, "").strip()
