"""The words for how runs, turns and model steps end. Each enum also accepts words that Novo adds later."""

from enum import auto

from ssepipe.operators.chunks import Vocabulary


class RunStatus(Vocabulary):
    QUEUED = auto()
    PREPARING = auto()
    RUNNING = auto()
    WAITING_FOR_APPROVAL = auto()
    WAITING_FOR_INPUT = auto()
    COMPLETED = auto()
    FAILED = auto()
    CANCELLED = auto()

    @property
    def final(self) -> bool:
        return self in (RunStatus.COMPLETED, RunStatus.FAILED, RunStatus.CANCELLED)


class StepStatus(Vocabulary):
    CONTINUE = auto()
    PAUSED = auto()
    COMPLETED = auto()
    FAILED = auto()
    CANCELLED = auto()


class ModelFinishReason(Vocabulary):
    STOP = auto()
    TOOL_CALLS = "tool-calls"
    LENGTH = auto()
    CONTENT_FILTER = "content-filter"
    ERROR = auto()
    OTHER = auto()


class TerminalReason(Vocabulary):
    BUDGET_EXCEEDED = auto()
    INSUFFICIENT_QUOTA = auto()
    PER_RUN_CAP_EXCEEDED = auto()
    PRICING_UNAVAILABLE = auto()
    WORKSPACE_UNAVAILABLE = auto()
    DATA_HANDLING_UNAVAILABLE = auto()
    MAX_STEPS_EXCEEDED = auto()
    MAX_DURATION_EXCEEDED = auto()
    STEP_DURATION_EXCEEDED = auto()
    CONTEXT_OVERFLOW = auto()
    INTERACTION_TIMEOUT = auto()
    STREAM_REPLAY_UNAVAILABLE = auto()
    ENGINE_FAULT = auto()
    SNAPSHOT_UNAVAILABLE = auto()
    RUN_RECOVERY_REAPED = auto()
