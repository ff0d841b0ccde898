"""Vera's endpoints."""

from ssepipe.testing.answers import Answers, Saved, new_id
from ssepipe.testing.builders import Chunk, of_type
from ssepipe.testing.faults import ANSWER_LOST, BAD_REQUEST, NOT_FOUND, THREAD_LOST, Refuse
from ssepipe.testing.reply import Reply, to_json
from ssepipe.testing.request import Request
from ssepipe.testing.sample_answers import sample_answer
from ssepipe.testing.transcript import Transcript, text_blocks


class Vera:
    def __init__(self, answers: Answers, seed: int) -> None:
        self._answers = answers
        self._seed = seed
        self._threads: dict[str, list[Saved]] = {}

    def ask(self, request: Request) -> Reply | Refuse:
        question, tools = request.question, request.json.get("tools") or []
        thread_id = request.json.get("thread_id")
        if not question or not isinstance(tools, list) or not isinstance(thread_id, str | None):
            return BAD_REQUEST
        if thread_id is None:
            thread_id = new_id(request, "thread")
            self._threads[thread_id] = []
        thread = self._threads.get(thread_id)
        if thread is None or any(saved.refusal == THREAD_LOST for saved in thread):
            return NOT_FOUND

        script = self._answers.next_script(question)
        if script is None:
            script = sample_answer(
                self._seed,
                question,
                tools=tools,
                suggestions=request.json.get("suggestions") is True,
                first_id=max(_sources(thread), default=0) + 1,
                earlier=_sources([saved for saved in thread if saved.progress.whole]),
            )
        saved = self._answers.save(request, thread_id, script)
        saved.transcript.earlier_sources = _sources([s for s in thread if s.refusal != ANSWER_LOST])
        thread.append(saved)

        headers = {"x-thread-id": thread_id}
        if request.json.get("stream") is not False:
            return saved.stream(headers)
        if of_type(script, "error", "abort"):
            saved.refusal = ANSWER_LOST
            return Refuse(502)
        body = to_json(_collected(saved.transcript))
        return Reply([body], headers, content_type="application/json", progress=saved.progress)

    def resume(self, request: Request, thread_id: str) -> Reply | Refuse:
        if thread_id not in self._threads:
            return NOT_FOUND
        return self._threads[thread_id][-1].replay(request, {"x-thread-id": thread_id})


def _sources(thread: list[Saved]) -> dict[int, Chunk]:
    return {id: source for saved in thread for id, source in saved.transcript.sources.items()}


def _collected(answer: Transcript) -> Chunk:
    """The body that `stream: false` returns."""
    calls: dict[str, Chunk] = {}
    for chunk in of_type(answer.chunks, "tool-input-available", "tool-output-available"):
        calls.setdefault(chunk["toolCallId"], {}).update({k: v for k, v in chunk.items() if k != "type"})
    body = {
        "thread_id": answer.thread_id,
        "message_id": answer.id,
        "answer": "".join(text_blocks(answer.chunks)),
        "references": list(answer.sources.values()),
        "tool_outputs": list(calls.values()),
    }
    suggestions = of_type(answer.chunks, "data-suggestions")
    return body | {"suggestions": suggestions[0]["data"]} if suggestions else body
