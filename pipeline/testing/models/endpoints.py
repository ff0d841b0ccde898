"""Takes the requests of the four model APIs, and keeps OpenAI's responses for later ones."""

from collections.abc import Iterable

import attrs

from ssepipe.testing.answers import Answers, Saved, new_id
from ssepipe.testing.builders import Chunk
from ssepipe.testing.faults import BAD_REQUEST, NOT_FOUND, Expired, Overlap, Refuse
from ssepipe.testing.models import anthropic, gemini, openai_chat, openai_responses
from ssepipe.testing.models.samples import sample_turn
from ssepipe.testing.reply import Reply, frame, to_json
from ssepipe.testing.request import Request

ERROR_BODIES = {
    "openai-chat": openai_chat.error_body,
    "openai-responses": openai_chat.error_body,
    "anthropic": anthropic.error_body,
    "gemini": gemini.error_body,
}


@attrs.define
class _Response:
    """One of OpenAI's stored responses."""

    saved: Saved
    events: list[Chunk]
    can_stream: bool
    cancelled: bool = False

    @property
    def current(self) -> Chunk:
        states: list[Chunk] = [event["response"] for event in self.events if "response" in event]
        if self.cancelled:
            return states[0] | {"status": "cancelled"}
        if self.saved.finishes_at is not None and not self.saved.finished:
            return states[0] | {"status": "in_progress"}
        return states[-1]


class Models:
    def __init__(self, answers: Answers, seed: int) -> None:
        self._answers = answers
        self._seed = seed
        self._responses: dict[str, _Response] = {}

    def chat(self, request: Request) -> Reply | Refuse:
        match request.json:
            case {"model": str(model), "messages": [_, *_], "stream": True}:
                saved = self._answer(request, "chatcmpl-")
                with_usage = bool((request.json.get("stream_options") or {}).get("include_usage"))
                return _stream(saved, openai_chat.frames(saved.transcript.turn, model, with_usage=with_usage))
        return BAD_REQUEST

    def messages(self, request: Request) -> Reply | Refuse:
        match request.json:
            case {"model": str(model), "messages": [_, *_], "stream": True, "max_tokens": int()}:
                if "anthropic-version" in request.headers:
                    saved = self._answer(request, "msg_")
                    return _stream(saved, map(_named_frame, anthropic.events(saved.transcript.turn, model)))
        return BAD_REQUEST

    def generate(self, request: Request, model: str) -> Reply | Refuse:
        if not request.conversation or request.query.get("alt") != "sse":
            return BAD_REQUEST
        saved = self._answer(request, "")
        return _stream(saved, gemini.frames(saved.transcript.turn, model))

    def create_response(self, request: Request) -> Reply | Refuse:
        match request.json:
            case {"model": str(model), "input": str() | [_, *_], "stream": True}:
                saved, background = self._answer(request, "resp_"), request.json.get("background") is True
                events = openai_responses.events(saved.transcript.turn, model, background=background)
                self._responses[saved.transcript.id] = _Response(saved, events, can_stream=background)
                return _stream(saved, map(_named_frame, events))
        return BAD_REQUEST

    def get_response(self, request: Request, id: str) -> Reply | Refuse:
        response = self._responses.get(id)
        if response is None:
            return NOT_FOUND
        if request.query.get("stream") != "true":
            return _json(response.current)
        if request.fault(Expired):
            response.can_stream = False
        after = request.query.get("starting_after")
        if not response.can_stream or not (after is None or after.isdecimal()):
            return BAD_REQUEST
        start = 0 if after is None else int(after) + 1
        if overlap := request.fault(Overlap):
            start = max(0, start - overlap.frames)
        return Reply([_named_frame(event) for event in response.events[start:]], {})

    def cancel_response(self, request: Request, id: str) -> Reply | Refuse:
        response = self._responses.get(id)
        if response is None:
            return NOT_FOUND
        if not response.current["background"]:
            return BAD_REQUEST
        if response.current["status"] == "in_progress":
            response.cancelled, response.can_stream = True, False
        return _json(response.current)

    def _answer(self, request: Request, id_prefix: str) -> Saved:
        question = request.question or ""
        script = self._answers.next_script(question)
        if script is None:
            script = sample_turn(self._seed, question, has_tool_result=request.has_tool_result)
        id = id_prefix + new_id(request, "message").replace("-", "")
        return self._answers.save(request, id, script, message_id=id)


def _stream(saved: Saved, frames: Iterable[bytes]) -> Reply:
    script = saved.transcript.chunks
    raw = [chunk for chunk in script if isinstance(chunk, bytes)]
    return Reply(raw if len(raw) == len(script) else list(frames), {}, progress=saved.progress)


def _named_frame(event: Chunk) -> bytes:
    return f"event: {event['type']}\n".encode() + frame(event)


def _json(body: Chunk) -> Reply:
    return Reply([to_json(body)], {}, content_type="application/json")
