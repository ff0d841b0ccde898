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
    """Where a chunk comes from. The numbers group chunks; only the cursor orders them."""

    run_id: str | None = attrs.field(default=None, repr=False)
    root_run_id: str | None = attrs.field(default=None, repr=False)
    thread_id: str | None = attrs.field(default=None, repr=False)
    agent_id: str | None = attrs.field(default=None, repr=False)
    worker_ref: str | None = None
    step_number: int | None = None
    frame_in_step: int | None = attrs.field(default=None, repr=False)


@attrs.define
class Meta(Origin):
    """A run or worker as it stood when its stream was opened."""

    status: RunStatus | None = None
    terminal_reason: TerminalReason | None = None
    progress_enabled: bool | None = None
    created_at: Instant = None
    started_at: Instant = None
    # Workers only.
    role: str | None = None
    label: str | None = None
    prompt: str | None = attrs.field(default=None, repr=False)


@attrs.define
class ProgressLine(Origin):
    text: str | None = None
    phase: str | None = None  # thinking, tool or waiting
    kind: str | None = None  # summary or activity
    summary_available: bool | None = None


@attrs.define
class Attempt(Origin):
    attempt: int | None = None
    superseded_attempt: int | None = None


@attrs.define
class UsageTotal(Usage, Origin):
    """The run's receipt. It includes every worker."""

    terminal_reason: TerminalReason | None = None


@attrs.define
class StreamIntegrity(Payload):
    status: str | None = None
    repair_kinds: list[str] | None = None


@attrs.define
class Perf(Payload):
    turn_started_at: Instant = None
    context_ready_at: Instant = None
    model_request_at: Instant = None
    first_token_at: Instant = None
    real_stream_ms: float | None = None
    decode_tps: float | None = None
    stream_integrity: StreamIntegrity | None = None


@attrs.define
class Turn(Origin):
    """The model steps between two pauses. Its usage leaves out that of workers."""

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
    type: str | None = None
    code: str | None = None
    message: str | None = None
    reference: str | None = None


@attrs.define
class Verdict(Origin):
    decisive = ("status",)
    status: RunStatus = attrs.field(kw_only=True)
    terminal_reason: TerminalReason | None = None
    error: RunError | None = None


@attrs.define
class WorkspaceInfo(Origin):
    status: str | None = None
    preview_urls: list[Any] | dict[str, Any] | None = None


@attrs.define
class BrowserStatus(Origin):
    session_id: str | None = None
    status: str | None = None  # started, updated or closed


@attrs.define
class InputRequest(Payload):
    request_id: str | None = None
    kind: str | None = None  # approval_request or question
    display: str | None = None  # confirmation, select or text
    options: list[Any] | None = None
    allow_freeform: bool | None = None
    input: Any = None  # of the tool to approve
    preview: Any = None
    details: Any = None  # of a question


@attrs.define
class PauseOpened(Origin):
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
    id: str | None = None
    tool_name: str | None = None
    tool_call_id: str | None = None
    kind: str | None = None
    status: str | None = None  # resolved or cancelled
    resolved_at: Instant = None
    decision: str | None = None  # of an approval, with its reason
    reason: str | None = None
    resolution: Any = None  # of a question

    @property
    def approved(self) -> bool | None:
        """The decision of an approval. None if there was none, or if its word is not known."""
        return _DECISIONS.get(str(self.decision).lower())


@attrs.define
class Followup(Origin):
    id: str | None = None
    text: str | None = None
    queued_at: Instant = None


@attrs.define
class Overflow(Origin):
    tool_name: str | None = None
    tool_call_id: str | None = None
    recovery: str | None = None  # workspace, remote-handler or none


@attrs.define
class CompactionInfo(Origin):
    phase: str | None = None
    mode: str | None = None


@attrs.define
class Outage(Origin):
    error_code: str | None = None


@attrs.define
class TaskCard(Origin):
    role: str | None = None  # worker or advisor
    status: str | None = None  # started, completed, failed or cancelled
    label: str | None = None
    summary: str | None = None


@attrs.define
class Beat(Origin):
    phase: str | None = None
    beat: int | None = None
    elapsed_ms: float | None = None
    active_task_count: int | None = None
    worker_refs: list[str] | None = None
