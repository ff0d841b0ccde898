"""Novo's `data-novo-*` chunks."""

import re
from collections.abc import Iterator
from typing import get_args

import attrs

from ssepipe.operators.chunks import DataChunk, Withdrawal
from ssepipe.operators.chunks.base import typed
from ssepipe.operators.chunks.structuring import DecisiveMisfit
from ssepipe.operators.chunks.withdrawals import PartKind
from ssepipe.operators.dialects.novo import payloads

_SUPERSEDED = re.compile(r"superseded(\w*)Ids")
_KINDS: tuple[PartKind, ...] = get_args(PartKind)


@attrs.define
class _StatusUpdate(DataChunk):
    @property
    def part_key(self) -> str:
        """The message keeps only the latest for the run and for each worker, however long the run lasts."""
        return typed(getattr(self.data, "worker_ref", None), str) or ""


@attrs.define
class RunMeta(DataChunk):
    """The first chunk of a run's stream. Its `data` is a `Meta`."""

    type = "data-novo-run-meta"
    data: payloads.Meta


@attrs.define
class WorkerMeta(DataChunk):
    """The first chunk of a worker's stream. Its `data` is a `Meta`."""

    type = "data-novo-worker-meta"
    data: payloads.Meta


@attrs.define
class Progress(_StatusUpdate):
    """Replaces the progress line of a run or worker. Its `data` is a `ProgressLine`."""

    type = "data-novo-progress"
    data: payloads.ProgressLine


@attrs.define
class StepRestart(DataChunk):
    """Reports that a step was executed again. It withdraws nothing. Its `data` is an `Attempt`."""

    type = "data-novo-step-restart"
    data: payloads.Attempt


@attrs.define
class StepTerminal(DataChunk):
    """Closes a turn. Its `data` is a `Turn`."""

    type = "data-novo-step-terminal"
    data: payloads.Turn


@attrs.define
class Receipt(DataChunk):
    """What the run and its workers cost, sent just before the end. Its `data` is a `UsageTotal`."""

    type = "data-novo-usage"
    data: payloads.UsageTotal


@attrs.define
class Terminal(DataChunk):
    """The last chunk of a run. Its `data` is a `Verdict`."""

    type = "data-novo-terminal"
    decisive = ("data",)
    data: payloads.Verdict


@attrs.define
class WorkerTerminal(DataChunk):
    """The last chunk of a worker's stream. Its `data` is a `Verdict`."""

    type = "data-novo-worker-terminal"
    decisive = ("data",)
    data: payloads.Verdict


@attrs.define
class Workspace(DataChunk):
    """A managed workspace was created or resumed. Its `data` is a `WorkspaceInfo`."""

    type = "data-novo-workspace"
    data: payloads.WorkspaceInfo


@attrs.define
class BrowserSession(DataChunk):
    """The managed browser opened, changed page or closed. Its `data` is a `BrowserStatus`."""

    type = "data-novo-browser-session"
    data: payloads.BrowserStatus


@attrs.define
class InputRequested(DataChunk):
    """The run pauses for an approval or an answer. Its `data` is a `PauseOpened`."""

    type = "data-novo-input-requested"
    data: payloads.PauseOpened


@attrs.define
class InputResolved(DataChunk):
    """A pause was answered or cancelled. Its `data` is a `PauseClosed`."""

    type = "data-novo-input-resolved"
    data: payloads.PauseClosed


@attrs.define
class FollowupReplayed(DataChunk):
    """A message from the user, which is not part of the answer. Its `data` is a `Followup`."""

    type = "data-novo-followup-replayed"
    data: payloads.Followup


@attrs.define
class ToolResultOverflow(DataChunk):
    """A tool's result was clipped. Its `data` is an `Overflow`."""

    type = "data-novo-tool-result-overflow"
    data: payloads.Overflow


@attrs.define
class Compaction(DataChunk):
    """The conversation was shortened. Its `data` is a `CompactionInfo`."""

    type = "data-novo-compaction"
    data: payloads.CompactionInfo


@attrs.define
class ToolServerUnavailable(DataChunk):
    """An MCP tool server failed its health check. Its `data` is an `Outage`."""

    type = "data-novo-tool-server-unavailable"
    data: payloads.Outage


@attrs.define
class HttpConnectionUnavailable(DataChunk):
    """The run cannot use one of its HTTP connections. Its `data` is an `Outage`."""

    type = "data-novo-http-connection-unavailable"
    data: payloads.Outage


@attrs.define
class Task(DataChunk):
    """A delegated task started or ended. Its `data` is a `TaskCard`."""

    type = "data-novo-task"
    data: payloads.TaskCard


@attrs.define
class Heartbeat(_StatusUpdate):
    """Sent about every 15 seconds while a run waits for workers. Its `data` is a `Beat`."""

    type = "data-novo-heartbeat"
    data: payloads.Beat


@attrs.define
class ModelStepRestart(DataChunk, Withdrawal):
    """A model step runs again, and the parts that it names are withdrawn. Its `data` is an `Attempt`."""

    type = "data-novo-model-step-restart"
    decisive = ("data",)
    data: payloads.Attempt

    def __attrs_post_init__(self) -> None:
        list(self.superseded())  # a mistyped list must stop the frame

    def superseded(self) -> Iterator[tuple[PartKind, str]]:
        """The kind and id of each withdrawn part."""
        # Novo documents only the pattern of these field names, so the kind is told from their words.
        for name, ids in self.data.raw.items():
            if (found := _SUPERSEDED.fullmatch(name)) and ids is not None:
                if not isinstance(ids, list) or not all(isinstance(part_id, str) for part_id in ids):
                    raise DecisiveMisfit(f"data.{name}")
                words = [word.lower().removesuffix("s") for word in re.findall("[A-Z][a-z]*", found[1])]
                for kind in [kind for kind in _KINDS if kind in words] or _KINDS:
                    yield from ((kind, part_id) for part_id in ids)


BY_TYPE: dict[str, type[DataChunk]] = {
    cls.type: cls
    for cls in (
        RunMeta,
        WorkerMeta,
        Progress,
        StepRestart,
        StepTerminal,
        Receipt,
        Terminal,
        WorkerTerminal,
        Workspace,
        BrowserSession,
        InputRequested,
        InputResolved,
        FollowupReplayed,
        ToolResultOverflow,
        Compaction,
        ToolServerUnavailable,
        HttpConnectionUnavailable,
        Task,
        Heartbeat,
        ModelStepRestart,
    )
}
