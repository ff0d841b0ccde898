"""What the endpoints that take questions share: scripted answers, saved answers and their replay."""

import random
import time
import uuid

import attrs

from ssepipe.testing.builders import Chunk, Script, of_type
from ssepipe.testing.faults import FINISHED, AnotherAnswer, DifferentReplay, Refuse, Tail
from ssepipe.testing.reply import DONE, Progress, Reply, frame
from ssepipe.testing.request import Request
from ssepipe.testing.transcript import Transcript


def new_id(request: Request, purpose: str) -> str:
    return str(uuid.UUID(int=random.Random(f"{purpose}:{request.seed}").getrandbits(128), version=4))


@attrs.define
class Saved:
    """An answer that can be replayed until it has finished."""

    transcript: Transcript
    progress: Progress = attrs.Factory(Progress)
    refusal: Refuse | None = None
    finishes_at: float | None = None  # by time.monotonic()

    @property
    def finished(self) -> bool:
        return self.progress.whole or (self.finishes_at is not None and time.monotonic() >= self.finishes_at)

    def stream(self, headers: dict[str, str]) -> Reply:
        return attrs.evolve(ui_stream(self.transcript.chunks, headers), progress=self.progress)

    def replay(self, request: Request, headers: dict[str, str]) -> Reply | Refuse:
        self.refusal = request.fault(Refuse) or self.refusal
        if self.refusal or self.finished:
            return self.refusal or FINISHED
        if request.fault(AnotherAnswer):
            return ui_stream(_with_message_id(self.transcript.chunks, new_id(request, "other")), headers)
        if request.fault(Tail):
            chunks = self.transcript.chunks
            deltas = [at for at, chunk in enumerate(chunks) if of_type([chunk], "text-delta")]
            return ui_stream(chunks, headers, start=max(deltas, default=len(chunks) - 1))
        if request.fault(DifferentReplay):
            self._revise()
        return self.stream(headers)

    def _revise(self) -> None:
        transcript = self.transcript
        for first in of_type(transcript.chunks, "text-delta")[:1]:
            transcript.drafts.append(transcript.text)
            revised = {**first, "delta": f"Revision {len(transcript.drafts)}.\n\n{first['delta']}"}
            chunks = list(transcript.chunks)
            chunks[chunks.index(first)] = revised
            transcript.chunks = chunks


@attrs.define
class Answers:
    """The user's scripts, and every answer given."""

    scripts: dict[str | None, list[Script]] = attrs.Factory(dict)
    finish_after: float | None = None
    given: list[Transcript] = attrs.Factory(list)
    saved: list[Saved] = attrs.Factory(list)
    by_id: dict[str, Transcript] = attrs.Factory(dict)  # by message id, and the latest by thread id

    def next_script(self, question: str) -> Script | None:
        waiting = self.scripts.get(question) or self.scripts.get(None)
        if not waiting:
            return None
        return waiting.pop(0) if len(waiting) > 1 else waiting[0]

    def save(self, request: Request, thread_id: str, script: Script, *, message_id: str | None = None) -> Saved:
        starts = of_type(script, "start")
        message_id = message_id or (starts[0].get("messageId") if starts else None) or new_id(request, "message")
        chunks = _with_message_id(script, message_id, keep_own=True)
        transcript = Transcript(request.service, message_id, thread_id, chunks, request.question)
        self.given.append(transcript)
        self.by_id[message_id] = self.by_id[thread_id] = transcript
        finishes_at = None if self.finish_after is None else time.monotonic() + self.finish_after
        self.saved.append(Saved(transcript, finishes_at=finishes_at))
        return self.saved[-1]

    def finish_all(self) -> None:
        for saved in self.saved:
            saved.finishes_at = time.monotonic()


def ui_stream(chunks: Script, headers: dict[str, str], start: int = 0) -> Reply:
    frames = [frame(chunk) for chunk in chunks[start:]]
    if of_type(chunks, "finish", "abort", "error"):  # a script with no ending must not look whole
        frames.append(DONE)
    return Reply(frames, {"x-vercel-ai-ui-message-stream": "v1", **headers})


def _with_message_id(script: Script, message_id: str, *, keep_own: bool = False) -> Script:
    def named(chunk: Chunk) -> Chunk:
        return chunk if keep_own and "messageId" in chunk else {**chunk, "messageId": message_id}

    return [named(c) if isinstance(c, dict) and c.get("type") == "start" else c for c in script]
