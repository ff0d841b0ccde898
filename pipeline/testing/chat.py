"""The stock AI SDK endpoints, and their Workflow variant, which resumes by chunk index."""

from ssepipe.testing.answers import Answers, Saved, new_id, ui_stream
from ssepipe.testing.faults import BAD_REQUEST, FINISHED, NOT_FOUND, AnotherAnswer, Refuse
from ssepipe.testing.reply import Reply
from ssepipe.testing.request import Request
from ssepipe.testing.sample_chats import sample_chat


class Chat:
    def __init__(self, answers: Answers, seed: int) -> None:
        self._answers = answers
        self._seed = seed
        self._chats: dict[str, Saved] = {}
        self._workflows: dict[str, Saved] = {}

    def ask(self, request: Request) -> Reply | Refuse:
        chat_id = request.json.get("id")
        if request.question is None or not isinstance(chat_id, str):
            return BAD_REQUEST
        self._chats[chat_id] = self._answer(request, request.question, chat_id)
        return self._chats[chat_id].stream({})

    def resume(self, request: Request, chat_id: str) -> Reply | Refuse:
        return self._chats[chat_id].replay(request, {}) if chat_id in self._chats else FINISHED

    def start_workflow(self, request: Request) -> Reply | Refuse:
        if request.question is None:
            return BAD_REQUEST
        run_id = f"wrun_{new_id(request, 'run')}"
        self._workflows[run_id] = self._answer(request, request.question, run_id)
        return self._workflows[run_id].stream({"x-workflow-run-id": run_id})

    def resume_workflow(self, request: Request, run_id: str) -> Reply | Refuse:
        """A workflow's stream is durable: it can be read again after it has finished."""
        if run_id not in self._workflows:
            return NOT_FOUND
        try:
            start = int(request.query.get("startIndex", 0))  # from the end, if negative
        except ValueError:
            return BAD_REQUEST
        chunks = self._workflows[run_id].transcript.chunks
        headers = {"x-workflow-stream-tail-index": str(len(chunks) - 1)}
        if request.fault(AnotherAnswer):
            headers["x-workflow-run-id"] = f"{run_id}_other"
        return ui_stream(chunks, headers, start)

    def _answer(self, request: Request, question: str, thread_id: str) -> Saved:
        script = self._answers.next_script(question)
        if script is None:
            script = sample_chat(self._seed, question, request.json["messages"])
        return self._answers.save(request, thread_id, script)
