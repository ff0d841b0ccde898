"""The `data` of Novo's chunks. Only a terminal's status is required."""

from typing import Any

import attrs

from ssepipe.operators.chunks import Payload, Usage
from ssepipe.operators.chunks.base import typed
from ssepipe.operators.dialects.novo.vocabulary import ModelFinishReason, RunStatus, StepStatus, TerminalReason

Instant = str | float | None  # ISO 8601 or epoch milliseconds, as sent; `instant()` reads either
# Novo does not document the words for a decision.
_DECISIONS = {
    **dict.fromkeys(["approve", "approved", "allow", "allowed"], True),
    **dict.fromkeys(["deny", "denied", "reject", "rejected"], False),
}


@attrs.define
class Origin(Payload):
    """Where a chunk comes from. The payload of every Novo chunk has these fields.

    Attributes:
        run_id: The run that sent the chunk.
        root_run_id: The run at the top of the tree of workers.
        thread_id: The conversation that the run belongs to.
        agent_id: The agent that the run executes.
        worker_ref: The worker that the chunk is about, or None for the run itself.
        step_number: The step that the chunk belongs to. Use it to group chunks; only the cursor orders them.
        frame_in_step: The chunk's number within that step.
    """

    run_id: str | None = attrs.field(default=None, repr=False)
    root_run_id: str | None = attrs.field(default=None, repr=False)
    thread_id: str | None = attrs.field(default=None, repr=False)
    agent_id: str | None = attrs.field(default=None, repr=False)
    worker_ref: str | None = None
    step_number: int | None = None
    frame_in_step: int | None = attrs.field(default=None, repr=False)


@attrs.define
class Meta(Origin):
    """A run or worker as it stood when its stream was opened.

    Attributes:
        status: Its status at that moment.
        terminal_reason: Why Novo ended it early, if it did.
        progress_enabled: Whether the stream carries progress lines.
        created_at: When Novo accepted it. Read it with `instant()`.
        started_at: When it began to execute, or None if it was still queued.
        role: For a worker, "worker" or "advisor".
        label: For a worker, the title of its task.
        prompt: For a worker, the instructions that it was given.
    """

    status: RunStatus | None = None
    terminal_reason: TerminalReason | None = None
    progress_enabled: bool | None = None
    created_at: Instant = None
    started_at: Instant = None
    role: str | None = None
    label: str | None = None
    prompt: str | None = attrs.field(default=None, repr=False)


@attrs.define
class ProgressLine(Origin):
    """A short line that says what a run or worker is doing. It replaces the previous one.

    Attributes:
        text: The line to show.
        phase: "thinking", "tool" or "waiting".
        kind: "summary" if it is derived from the model's reasoning, or else "activity".
        summary_available: Whether this model step offers summaries.
    """

    text: str | None = None
    phase: str | None = None
    kind: str | None = None
    summary_available: bool | None = None


@attrs.define
class Attempt(Origin):
    """Which execution of a step is starting.

    Attributes:
        attempt: The number of the new attempt, from 2.
        superseded_attempt: The number of the attempt that it replaces.
    """

    attempt: int | None = None
    superseded_attempt: int | None = None


@attrs.define
class UsageTotal(Usage, Origin):
    """The run's receipt: the `Usage` of the run and all of its workers.

    Attributes:
        terminal_reason: Why Novo ended the run early, if it did.
    """

    terminal_reason: TerminalReason | None = None


@attrs.define
class StreamIntegrity(Payload):
    """Whether Novo had to repair a turn's stream.

    Attributes:
        status: "degraded" if the turn's times include a recovery.
        repair_kinds: Novo's names for the repairs.
    """

    status: str | None = None
    repair_kinds: list[str] | None = None


@attrs.define
class Perf(Payload):
    """A turn's timing, by Novo's own clocks. Read the instants with `instant()`.

    Attributes:
        turn_started_at: When the turn began.
        context_ready_at: When the model's context was prepared.
        model_request_at: When the model was asked.
        first_token_at: When the model's first content arrived.
        real_stream_ms: Milliseconds from first to last content, summed over the turn's model calls.
        decode_tps: Output tokens a second during that time.
        stream_integrity: Present if the stream was repaired.
    """

    turn_started_at: Instant = None
    context_ready_at: Instant = None
    model_request_at: Instant = None
    first_token_at: Instant = None
    real_stream_ms: float | None = None
    decode_tps: float | None = None
    stream_integrity: StreamIntegrity | None = None


@attrs.define
class Turn(Origin):
    """The model steps between two pauses.

    Attributes:
        status: How the turn ended.
        usage: Its tokens and cost, without those of workers.
        charge_id: The key of the run's row in Novo's usage events.
        model_label: A name for the model that does not reveal its provider.
        model_finish_reason: Why the model stopped in the last step.
        perf: Its timing, if Novo recorded it.
        messages: Its messages, as sent.
    """

    status: StepStatus | None = None
    usage: Usage | None = None
    charge_id: str | None = None
    model_label: str | None = None
    model_finish_reason: ModelFinishReason | None = None
    perf: Perf | None = None
    messages: list[Any] | None = attrs.field(default=None, repr=False)

    @property
    def degraded(self) -> bool:
        """Whether its times include a recovery. Its cost counts all the same."""
        integrity = typed((typed(self.perf, Perf) or Perf()).stream_integrity, StreamIntegrity)
        return integrity is not None and integrity.status == "degraded"

    @property
    def read_cache(self) -> bool | None:
        """Whether any of its model calls read cached input. None if Novo did not say."""
        usage = typed(self.usage, Usage)
        tokens = typed(usage and usage.cache_read_tokens, int)
        return None if tokens is None else tokens > 0


@attrs.define
class RunError(Payload):
    """Why a run or worker failed.

    Attributes:
        type: The class of the error.
        code: A code for programs to branch on.
        message: An explanation for people.
        reference: An id to quote to Novo's support.
    """

    type: str | None = None
    code: str | None = None
    message: str | None = None
    reference: str | None = None


@attrs.define
class Verdict(Origin):
    """How a run or worker ended.

    Attributes:
        status: Its final status.
        terminal_reason: The policy or fault that ended it. None for a normal end, and for an error of the model.
        error: The details of a failure.
    """

    decisive = ("status",)
    status: RunStatus = attrs.field(kw_only=True)
    terminal_reason: TerminalReason | None = None
    error: RunError | None = None


@attrs.define
class WorkspaceInfo(Origin):
    """The run's managed workspace.

    Attributes:
        status: Novo's word for its state.
        preview_urls: The addresses of its previews, as sent.
    """

    status: str | None = None
    preview_urls: list[Any] | dict[str, Any] | None = None


@attrs.define
class BrowserStatus(Origin):
    """The state of a session of the managed browser.

    Attributes:
        session_id: The session's id.
        status: "started", "updated" or "closed".
    """

    session_id: str | None = None
    status: str | None = None


@attrs.define
class InputRequest(Payload):
    """What a paused run asks of a person.

    Attributes:
        request_id: The id to answer.
        kind: "approval_request" or "question".
        display: The suggested control: "confirmation", "select" or "text".
        options: The answers on offer.
        allow_freeform: Whether an answer outside `options` is accepted.
        input: For an approval, the input of the tool call.
        preview: For an approval, a description of what the call would do.
        details: For a question, its full content.
    """

    request_id: str | None = None
    kind: str | None = None
    display: str | None = None
    options: list[Any] | None = None
    allow_freeform: bool | None = None
    input: Any = None
    preview: Any = None
    details: Any = None


@attrs.define
class PauseOpened(Origin):
    """The start of a wait for an approval or an answer.

    Attributes:
        id: The pause's id, which its `PauseClosed` repeats.
        tool_name: The tool whose call waits.
        tool_call_id: The id of that call.
        request: What is asked.
    """

    id: str | None = None
    tool_name: str | None = None
    tool_call_id: str | None = None
    request: InputRequest | None = None

    @property
    def key(self) -> str:
        """Its id, or else what stands in for one."""
        return self.id or (self.request.request_id if self.request else None) or self.tool_call_id or ""


@attrs.define
class PauseClosed(Origin):
    """The end of a wait for an approval or an answer.

    Attributes:
        id: The pause's id.
        tool_name: The tool whose call waited.
        tool_call_id: The id of that call.
        kind: "approval_request" or "question".
        status: "resolved" or "cancelled".
        resolved_at: When it ended. Read it with `instant()`.
        decision: For an approval, what was decided.
        reason: For an approval, the reason that was given.
        resolution: For a question, the answer.
    """

    id: str | None = None
    tool_name: str | None = None
    tool_call_id: str | None = None
    kind: str | None = None
    status: str | None = None
    resolved_at: Instant = None
    decision: str | None = None
    reason: str | None = None
    resolution: Any = None

    @property
    def approved(self) -> bool | None:
        """The decision of an approval. None if there was none, or if its word is not known."""
        return _DECISIONS.get(str(self.decision).lower())


@attrs.define
class Followup(Origin):
    """A message that the user sent during the run, and that Novo has now delivered.

    Attributes:
        id: The `followup_id` that Novo returned when it queued the message.
        text: The message.
        queued_at: When it was queued. Read it with `instant()`.
    """

    id: str | None = None
    text: str | None = None
    queued_at: Instant = None


@attrs.define
class Overflow(Origin):
    """A tool result that was too large, and was clipped.

    Attributes:
        tool_name: The tool that returned it.
        tool_call_id: The id of the call.
        recovery: Where the whole result is: "workspace", "remote-handler" or "none".
    """

    tool_name: str | None = None
    tool_call_id: str | None = None
    recovery: str | None = None


@attrs.define
class CompactionInfo(Origin):
    """A shortening of the conversation to fit the model's context.

    Attributes:
        phase: How far the compaction has come.
        mode: The method that it uses.
    """

    phase: str | None = None
    mode: str | None = None


@attrs.define
class Outage(Origin):
    """A tool server or HTTP connection that the run cannot use.

    Attributes:
        error_code: The reason, such as "policy_denied" or "spec_unreachable".
    """

    error_code: str | None = None


@attrs.define
class TaskCard(Origin):
    """The state of a delegated task. `worker_ref` names the worker's own stream.

    Attributes:
        role: "worker" or "advisor".
        status: "started", "completed", "failed" or "cancelled".
        label: The task's title.
        summary: What the worker reported.
    """

    role: str | None = None
    status: str | None = None
    label: str | None = None
    summary: str | None = None


@attrs.define
class Beat(Origin):
    """Evidence that a run is still executing while it waits for workers.

    Attributes:
        phase: What it waits for, such as "awaiting_subagents".
        beat: A counter, from 1.
        elapsed_ms: It has waited for at least this many milliseconds.
        active_task_count: How many tasks are unfinished.
        worker_refs: The workers of those tasks.
    """

    phase: str | None = None
    beat: int | None = None
    elapsed_ms: float | None = None
    active_task_count: int | None = None
    worker_refs: list[str] | None = None
