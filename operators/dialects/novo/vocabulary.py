"""The words for how runs, turns and model steps end. Each enum also accepts words that Novo adds later."""

from enum import auto

from ssepipe.operators.chunks import Vocabulary


class RunStatus(Vocabulary):
    """Where a run or worker is in its life.

    Attributes:
        QUEUED: Accepted, but not yet executing.
        PREPARING: Being set up.
        RUNNING: Executing.
        WAITING_FOR_APPROVAL: Paused until a tool call is approved or denied.
        WAITING_FOR_INPUT: Paused until a question is answered.
        COMPLETED: Ended normally.
        FAILED: Ended by an error or a policy.
        CANCELLED: Ended on request, or because a pause was never answered.
    """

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
        """Whether the run is over."""
        return self in (RunStatus.COMPLETED, RunStatus.FAILED, RunStatus.CANCELLED)


class StepStatus(Vocabulary):
    """How a turn ended.

    Attributes:
        CONTINUE: Another turn follows at once.
        PAUSED: The run waits for an approval, an answer or a worker.
        COMPLETED: The run completed with this turn.
        FAILED: The run failed in this turn.
        CANCELLED: The run was cancelled in this turn.
    """

    CONTINUE = auto()
    PAUSED = auto()
    COMPLETED = auto()
    FAILED = auto()
    CANCELLED = auto()


class ModelFinishReason(Vocabulary):
    """Why the model stopped.

    Attributes:
        STOP: It had finished.
        TOOL_CALLS: It called tools.
        LENGTH: It reached its limit of output tokens.
        CONTENT_FILTER: A content filter stopped it.
        ERROR: It failed.
        OTHER: Any other reason.
    """

    STOP = auto()
    TOOL_CALLS = "tool-calls"
    LENGTH = auto()
    CONTENT_FILTER = "content-filter"
    ERROR = auto()
    OTHER = auto()


class TerminalReason(Vocabulary):
    """The policy or fault for which Novo ended a run.

    Attributes:
        BUDGET_EXCEEDED: The budget was used up.
        INSUFFICIENT_QUOTA: The account had too little quota.
        PER_RUN_CAP_EXCEEDED: The run passed the cap for a single run.
        PRICING_UNAVAILABLE: Novo could not price the work.
        WORKSPACE_UNAVAILABLE: The workspace could not be provided.
        DATA_HANDLING_UNAVAILABLE: The required data handling could not be provided.
        MAX_STEPS_EXCEEDED: The run took too many steps.
        MAX_DURATION_EXCEEDED: The whole run took too long.
        STEP_DURATION_EXCEEDED: One step took too long.
        CONTEXT_OVERFLOW: The conversation outgrew the model's context window.
        INTERACTION_TIMEOUT: Nobody answered a pause in time.
        STREAM_REPLAY_UNAVAILABLE: Novo could not rebuild what it had already sent.
        ENGINE_FAULT: Novo failed internally. The error has a `reference`.
        SNAPSHOT_UNAVAILABLE: Novo could not read or write the run's state.
        RUN_RECOVERY_REAPED: The run was stuck, and Novo's recovery ended it.
    """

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
