"""A made-up Novo run: two turns around an approval, with three workers, one of them nested."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import Any

from ssepipe.testing.builders import Chunk, Script, novo, step, tool
from ssepipe.testing.sample_text import seeded, streamed
from ssepipe.testing.transcript import text_blocks

_LABELS = {"worker_1": "Check the totals", "worker_2": "Review the wording", "worker_3": "Recount one region"}
_NESTED = "worker_3"


def sample_run(seed: int, run_id: str) -> tuple[Script, dict[str, Script]]:
    """The run's script, and its workers' scripts by ref."""
    author = _Author(seed, run_id)
    return author.run(), author.workers


class _Author:
    """Keeps the clock and the bill while it writes the scripts."""

    def __init__(self, seed: int, run_id: str) -> None:
        self.workers: dict[str, Script] = {}
        self._run_id = run_id
        self._rng = seeded(seed, run_id)
        self._now = datetime(2026, 1, 5, 9, tzinfo=UTC) + timedelta(minutes=self._rng.randrange(480))
        self._bill: Counter[str] = Counter()
        self._rows = self._rng.randrange(800, 9000)

    def run(self) -> Script:
        times = {"createdAt": self._later(0), "startedAt": self._later(0.4)}
        first_turn = self._timing()
        return [
            novo("run-meta", status="running", progressEnabled=True, terminalReason=None, **times),
            novo("workspace", status="ready", previewUrls=["https://preview.example.com/sample"]),
            *self._turn("paused", first_turn, self._investigate() + self._delegate()),
            *self._approval(),
            *self._turn("completed", self._timing(), self._report()),
            novo("usage", **self._bill, terminalReason=None),
            novo("terminal", status="completed", terminalReason=None),
        ]

    def _investigate(self) -> list[Chunk | bytes]:
        stale = {
            "type": "tool-output-error",
            "code": "stale_read",
            "retryable": True,
            "action": "Read it again.",
        }
        return [
            *step(
                self._progress("thinking", "Planning the check", kind="summary"),
                {"type": "reasoning-start", "id": "reasoning-0"},
                {"type": "reasoning-end", "id": "reasoning-0"},
                self._say("**Sample data.** This made-up run checks a sales report, then publishes it.\n\n"),
                self._progress("tool", "Reading the report"),
                _call("read_file", 1, {"path": "sales.csv"}, {"rows": self._rows}),
                _call("read_file", 2, {"path": "notes.md"}, error="No such file: notes.md"),
                _call("edit_file", 3, {"path": "report.md"}, stale),
                _call("terminal", 4, {"command": "grep -c ERROR sales.csv"}, {"exitCode": 1, "stdout": "0"}),
            ),
            *step(
                self._progress("tool", "Opening the dashboard"),
                novo("browser-session", sessionId="browser_1", status="started"),
                _call("browser", 5, {"url": "https://example.com/dashboard"}, {"title": "Sample dashboard"}),
                novo("browser-session", sessionId="browser_1", status="updated"),
                novo("browser-session", sessionId="browser_1", status="closed"),
            ),
        ]

    def _delegate(self) -> list[Chunk | bytes]:
        refs = [ref for ref in _LABELS if ref != _NESTED]
        waiting = {"phase": "awaiting_subagents", "activeTaskCount": len(refs), "workerRefs": refs}
        return [
            *step(
                self._say("This draft is abandoned when the step restarts.")[:-1],
                _call("terminal", 6, {"command": "wc -l sales.csv"}),
                novo(
                    "model-step-restart",
                    attempt=2,
                    supersededTextIds=["txt-0"],
                    supersededReasoningIds=[],
                    supersededToolCallIds=["call_6"],
                    supersededSourceIds=[],
                ),
                self._say(f"The report covers {self._rows:,} rows. Two workers will check it.\n\n"),
                [_task(ref, "started") for ref in refs],
                self._progress("waiting", "Waiting for 2 workers"),
                [novo("heartbeat", **waiting, beat=beat, elapsedMs=15_000 * beat) for beat in (1, 2)],
                [self._work(ref) for ref in refs],
            ),
            *step(_call("publish", 7, {"path": "report.md"})),
        ]

    def _work(self, ref: str) -> Chunk:
        """Write a worker's stream, and return the card that reports its end."""
        summary = f"Sample data: {self._rng.randint(12, 90)} items checked, and none is wrong."
        nested = [_task(_NESTED, "started"), self._work(_NESTED)] if ref == "worker_1" else []
        steps = [
            *step(
                self._progress("tool", _LABELS[ref], ref=ref),
                _call("read_file", 1, {"path": "report.md"}, {"lines": self._rng.randint(40, 200)}),
                nested,
            ),
            *step(self._say(summary)),
        ]
        prompt = f"{_LABELS[ref]} in report.md, and say what you find."
        self.workers[ref] = [
            novo("worker-meta", status="running", progressEnabled=True, prompt=prompt, **_identity(ref)),
            *self._turn("completed", self._timing(), steps, ref),
            novo("worker-terminal", status="completed", terminalReason=None),
        ]
        return _task(ref, "completed", summary=summary)

    def _approval(self) -> Script:
        pause = {"id": "input_1", "toolName": "publish", "toolCallId": "call_7"}
        request = {
            "requestId": "input_1",
            "kind": "approval_request",
            "display": "confirmation",
            "options": ["approve", "deny"],
            "allowFreeform": False,
            "input": {"path": "report.md"},
            "preview": "Publish report.md",
        }
        queued_at = self._later(10)
        decision = {"decision": "approve", "reason": "Looks right.", "resolvedAt": self._later(20)}
        return [
            novo("input-requested", **pause, request=request),
            novo("input-resolved", **pause, kind="approval_request", status="resolved", **decision),
            novo("followup-replayed", id="followup_1", text="Add a short summary.", queuedAt=queued_at),
        ]

    def _report(self) -> list[Chunk | bytes]:
        summary = (
            "### Summary\n\n"
            f"- Sales rose by **{self._rng.randint(2, 19)}%** over the quarter.\n"
            f"- The totals match all {self._rows:,} rows.\n"
            "- The report is approved and published."
        )
        published = {"type": "tool-output-available", "toolCallId": "call_7", "output": {"published": True}}
        return [published, *step(self._progress("thinking", "Writing the summary"), self._say(summary))]

    def _turn(self, status: str, timing: dict[str, str], steps: Script, ref: str | None = None) -> Script:
        rng = self._rng
        usage = {
            "inputTokens": rng.randint(2000, 9000),
            "outputTokens": rng.randint(150, 900),
            "cacheReadTokens": rng.choice([0, 1024]),
            "costCents": rng.randint(1, 9),
        }
        self._bill.update(usage)
        stream_ms = rng.randint(2000, 9000)
        perf = {
            **timing,
            "realStreamMs": stream_ms,
            "decodeTps": round(usage["outputTokens"] / stream_ms * 1000, 1),
        }
        said = "".join(text_blocks(steps))
        terminal = novo(
            "step-terminal",
            status=status,
            messages=[{"role": "assistant", "parts": [{"type": "text", "text": said}]}],
            usage=usage,
            modelFinishReason="tool-calls" if status == "paused" else "stop",
            modelLabel="sample-model",
            chargeId=f"charge_{ref or self._run_id}",
            perf=perf,
        )
        return [*steps, terminal]

    def _timing(self) -> dict[str, str]:
        return {
            "turnStartedAt": self._later(0.3),
            "contextReadyAt": self._later(0.2),
            "modelRequestAt": self._later(0.05),
            "firstTokenAt": self._later(0.9),
        }

    def _say(self, words: str) -> list[Chunk]:
        return streamed(self._rng, words, "txt-0")

    def _progress(self, phase: str, text: str, kind: str = "activity", ref: str | None = None) -> Chunk:
        id = f"novo-progress:{ref or self._run_id}"
        return novo("progress", id, phase=phase, text=text, kind=kind, summaryAvailable=kind == "summary")

    def _later(self, seconds: float) -> str:
        self._now += timedelta(seconds=seconds * self._rng.uniform(0.5, 1.5))
        return self._now.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _call(name: str, number: int, input: Chunk, output: Any = None, error: str | None = None) -> list[Chunk]:
    id = f"call_{number}"
    start = {"type": "tool-input-start", "toolCallId": id, "toolName": name}
    return [start, *tool(name, input, output, error=error, id=id)]


def _identity(ref: str) -> Chunk:
    return {"workerRef": ref, "role": "advisor" if ref == "worker_2" else "worker", "label": _LABELS[ref]}


def _task(ref: str, status: str, **more: str) -> Chunk:
    return novo("task", f"novo-task:{ref}", **_identity(ref), status=status, **more)
