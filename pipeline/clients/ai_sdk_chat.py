"""A conversation with an AI SDK endpoint, which keeps no history itself."""

import copy
import uuid
from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from ssepipe.clients.base import AskOptions
from ssepipe.operators.answer.message.values import ToolCall
from ssepipe.operators.answer.result import Result
from ssepipe.operators.values.errors import UsageError
from ssepipe.operators.values.info import Ids, StreamInfo, fingerprint
from ssepipe.operators.values.json_text import Json
from ssepipe.operators.values.request import Request
from ssepipe.stream.stream import Stream

if TYPE_CHECKING:
    from ssepipe.clients.ai_sdk import AiSdk

_PROTOCOL_FIELDS = {"id", "messages", "trigger", "messageId"}


class Chat:
    """`messages` are plain UI messages. A turn joins them once its answer is whole.

    Attributes:
        id: The chat's id.
        messages: The conversation so far, as UI messages.
    """

    def __init__(
        self, client: "AiSdk", chat_id: str | None, history: Iterable[Mapping[str, Any]], body: Mapping[str, Any]
    ) -> None:
        if reserved := body.keys() & _PROTOCOL_FIELDS:
            raise UsageError(f"body= cannot set {min(reserved)!r}: use chat_id= and history=")
        self.id = chat_id or _new_id()
        self.messages = [_ui_message(message) for message in history]
        self._client, self._body, self._given_id = client, body, chat_id
        self._turn: Stream | None = None

    @property
    def approvals(self) -> list[ToolCall]:
        """The tool calls that wait for `respond`."""
        return [ToolCall.of(part) for message in self.messages[-1:] for part in _parts(message, "approval-requested")]

    def ask(self, question: str, **options: Unpack[AskOptions]) -> Stream:
        """Send the next message, with the conversation so far.

        Raises:
            UsageError: A tool call waits for approval. Call `respond` first.
        """
        if self.approvals:
            raise UsageError("a tool call waits for approval: call respond() first")
        message = _ui_message({"role": "user", "parts": [{"type": "text", "text": question}]})
        return self._send([*self.messages, message], "submit-message", options)

    def respond(
        self, approved: bool | Mapping[str, bool], *, reason: str | None = None, **options: Unpack[AskOptions]
    ) -> Stream:
        """Decide on all open approvals, alike or each by its `approval_id`. The same message then goes on."""
        open_ids = {call.approval_id for call in self.approvals}
        if not open_ids:
            raise UsageError("no tool call waits for approval")
        decisions: Mapping[Any, bool] = approved if isinstance(approved, Mapping) else dict.fromkeys(open_ids, approved)
        if decisions.keys() != open_ids or not all(isinstance(decision, bool) for decision in decisions.values()):
            raise UsageError("respond() takes True, False, or one of them for each approval_id in `approvals`")
        message = copy.deepcopy(self.messages[-1])
        for part in _parts(message, "approval-requested"):
            part["state"] = "approval-responded"
            part["approval"]["approved"] = decisions[part["approval"]["id"]]
            if reason is not None:
                part["approval"]["reason"] = reason
        return self._send([*self.messages[:-1], message], "submit-message", options)

    def regenerate(self, **options: Unpack[AskOptions]) -> Stream:
        """Ask for another answer to the last question, in place of the one that it has."""
        asked = [at for at, message in enumerate(self.messages, 1) if message["role"] == "user"]
        if not asked:
            raise UsageError("the chat has no question to answer again")
        return self._send(self.messages[: asked[-1]], "regenerate-message", options)

    def _send(self, messages: list[Json], trigger: str, options: AskOptions) -> Stream:
        if self._turn and self._turn.info.started_at:
            raise UsageError("the chat's last turn is still running: await its result() or aclose() first")
        continued = messages[-1] if messages[-1]["role"] == "assistant" else None
        body = {**self._body, "id": self.id, "messages": messages, "trigger": trigger}
        if continued:
            body["messageId"] = continued["id"]
        # Ids that we made up would keep a rerun from finding its stored answer.
        meant = {**body, "id": self._given_id, "messageId": None, "messages": [m | {"id": None} for m in messages]}
        info = StreamInfo(
            question=_last_question(messages),
            fingerprint=fingerprint(meant),
            message=continued,
            ids=Ids(thread_id=self.id),
        )
        request = Request("POST", self._client.url, json=body)
        self._turn = stream = self._client.open(request, self._client.dialect, info, **options)
        stream.when_done(partial(self._record, stream, messages[:-1] if continued else messages))
        return stream

    def _record(self, turn: Stream, before: list[Json], result: Result) -> None:
        if turn is not self._turn:  # another was asked before this one had started
            return
        self._turn = None
        answer = _ui_message(result.message.to_dict())
        # Tools that have run stay on record even if the rest was cut, so that they are not approved twice.
        tools_ran = result.info.message is not None and not _parts(answer, "approval-responded")
        if result.status.whole or tools_ran:
            answer["parts"] = [part for part in answer["parts"] if part.get("state") != "input-streaming"]
            self.messages = [*before, answer] if answer["parts"] else before
            self.id = result.thread_id or self.id  # an answer from a store names the chat that it was asked in


def _new_id() -> str:
    return uuid.uuid4().hex


def _ui_message(message: Mapping[str, Any]) -> Json:
    match message:
        case {"role": str(), "parts": list(parts)} if all(isinstance(part, dict) for part in parts):
            return {**message, "id": message.get("id") or _new_id()}
    raise UsageError("history= takes UI messages: dicts with 'role' and 'parts', as `Result.message.to_dict()` gives")


def _parts(message: Json, state: str) -> list[Json]:
    return [part for part in message["parts"] if part.get("state") == state]


def _last_question(messages: list[Json]) -> str | None:
    parts: list[Json] = next((m["parts"] for m in reversed(messages) if m["role"] == "user"), [])
    return "".join(str(part.get("text")) for part in parts if part.get("type") == "text") or None
