"""Novo's endpoints."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from itertools import count, islice

from ssepipe.testing.builders import Chunk, Script
from ssepipe.testing.faults import BAD_REQUEST, NOT_FOUND, AnotherAnswer, Overlap, Refuse
from ssepipe.testing.reply import DONE, KEEPALIVE, Reply, frame
from ssepipe.testing.request import Request
from ssepipe.testing.sample_runs import sample_run
from ssepipe.testing.transcript import Transcript
from ssepipe.testing.troubled_run import TROUBLED_ID, troubled_run

_SAMPLE_ID = re.compile(r"run_sample(_[A-Za-z0-9_-]+)?")
_AGENT_ID = "agent_sample"


class Runs:
    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._runs: dict[str, Transcript] = {}
        self._wire: dict[Transcript, tuple[Sequence[int], list[bytes]]] = {}

    def add(
        self, run_id: str, script: Script, workers: Mapping[str, Script], cursors: Iterable[int] | None = None
    ) -> Transcript:
        thread_id = f"thread_{run_id.removeprefix('run_')}"
        ids = {"runId": run_id, "rootRunId": run_id, "threadId": thread_id, "agentId": _AGENT_ID}
        run = Transcript("novo", run_id, thread_id, _stamped(script, ids))
        self._encode(run, count() if cursors is None else cursors)
        for ref, chunks in workers.items():
            run.workers[ref] = Transcript("novo", ref, thread_id, _stamped(chunks, ids | {"workerRef": ref}))
            self._encode(run.workers[ref], count())
        self._runs[run_id] = run
        return run

    def find(self, run_id: str) -> Transcript | None:
        if run_id not in self._runs and _SAMPLE_ID.fullmatch(run_id):
            self.add(run_id, *sample_run(self._seed, run_id))
        elif run_id not in self._runs and run_id == TROUBLED_ID:
            self.add(run_id, *troubled_run())
        return self._runs.get(run_id)

    def stream(self, request: Request, run_id: str, worker_ref: str | None = None) -> Reply | Refuse:
        run = self.find(run_id)
        if run is None or (worker_ref is not None and worker_ref not in run.workers):
            return NOT_FOUND
        cursors, frames = self._wire[run if worker_ref is None else run.workers[worker_ref]]
        try:
            start = bisect_right(cursors, int(request.headers.get("Last-Event-ID", -1)))
        except ValueError:
            return BAD_REQUEST
        if overlap := request.fault(Overlap):
            start = max(0, start - overlap.frames)
        headers = {
            "Novo-Run-Id": f"{run_id}_other" if request.fault(AnotherAnswer) else run_id,
            "Novo-Thread-Id": run.thread_id,
            "Novo-Agent-Id": _AGENT_ID,
            "Novo-Stream-Schema": "2",
        }
        return Reply([*frames[start:], DONE], headers, farewell=DONE)

    def _encode(self, transcript: Transcript, cursors: Iterable[int]) -> None:
        ids = list(islice(cursors, len(transcript.chunks)))
        if len(ids) < len(transcript.chunks) or ids != sorted(set(ids)):
            raise ValueError("cursors must rise, with one for each chunk")
        frames = [_waiting(chunk) + frame(chunk, id) for chunk, id in zip(transcript.chunks, ids, strict=True)]
        self._wire[transcript] = ids, frames


def _waiting(chunk: Chunk | bytes) -> bytes:
    """A keepalive goes before each chunk that a real run would have had to wait for."""
    waited = isinstance(chunk, dict) and chunk.get("type") in (
        "tool-output-available",
        "data-novo-input-resolved",
    )
    return KEEPALIVE if waited else b""


def _stamped(script: Script, ids: dict[str, str]) -> Script:
    """Fill in what every `data-novo-*` payload carries, unless the script has its own values."""
    chunks = list(script)
    turn = in_turn = 0
    for at, chunk in enumerate(chunks):
        match chunk:
            case dict({"type": str(kind), "data": dict(data)}) if kind.startswith("data-novo-"):
                stamps = {**ids, "stepNumber": turn, "frameInStep": in_turn}
                chunks[at] = {**chunk, "data": stamps | data}
                turn, in_turn = (turn + 1, 0) if kind == "data-novo-step-terminal" else (turn, in_turn + 1)
    return chunks
