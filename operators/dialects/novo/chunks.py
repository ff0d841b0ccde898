"""Novo's `data-novo-*` chunks."""

import re
from collections.abc import Iterator
from typing import get_args

import attrs

from ssepipe.operators.chunks import DataChunk, Withdrawal
from ssepipe.operators.chunks.structuring import DecisiveMisfit
from ssepipe.operators.chunks.withdrawals import PartKind
from ssepipe.operators.dialects.novo import payloads

_SUPERSEDED = re.compile(r"superseded(\w*)Ids")
_KINDS: tuple[PartKind, ...] = get_args(PartKind)


@attrs.define
class RunMeta(DataChunk):
    type = "data-novo-run-meta"
    data: payloads.Meta


@attrs.define
class WorkerMeta(DataChunk):
    type = "data-novo-worker-meta"
    data: payloads.Meta


@attrs.define
class Progress(DataChunk):
    type = "data-novo-progress"
    data: payloads.ProgressLine


@attrs.define
class StepRestart(DataChunk):
    """For diagnosis only: it withdraws nothing."""

    type = "data-novo-step-restart"
    data: payloads.Attempt


@attrs.define
class StepTerminal(DataChunk):
    """Closes a turn."""

    type = "data-novo-step-terminal"
    data: payloads.Turn


@attrs.define
class Receipt(DataChunk):
    type = "data-novo-usage"
    data: payloads.UsageTotal


@attrs.define
class Terminal(DataChunk):
    type = "data-novo-terminal"
    decisive = ("data",)
    data: payloads.Verdict


@attrs.define
class WorkerTerminal(DataChunk):
    type = "data-novo-worker-terminal"
    decisive = ("data",)
    data: payloads.Verdict


@attrs.define
class Workspace(DataChunk):
    type = "data-novo-workspace"
    data: payloads.WorkspaceInfo


@attrs.define
class BrowserSession(DataChunk):
    type = "data-novo-browser-session"
    data: payloads.BrowserStatus


@attrs.define
class InputRequested(DataChunk):
    type = "data-novo-input-requested"
    data: payloads.PauseOpened


@attrs.define
class InputResolved(DataChunk):
    type = "data-novo-input-resolved"
    data: payloads.PauseClosed


@attrs.define
class FollowupReplayed(DataChunk):
    """A message of the user's, not part of the answer."""

    type = "data-novo-followup-replayed"
    data: payloads.Followup


@attrs.define
class ToolResultOverflow(DataChunk):
    type = "data-novo-tool-result-overflow"
    data: payloads.Overflow


@attrs.define
class Compaction(DataChunk):
    type = "data-novo-compaction"
    data: payloads.CompactionInfo


@attrs.define
class ToolServerUnavailable(DataChunk):
    type = "data-novo-tool-server-unavailable"
    data: payloads.Outage


@attrs.define
class HttpConnectionUnavailable(DataChunk):
    type = "data-novo-http-connection-unavailable"
    data: payloads.Outage


@attrs.define
class Task(DataChunk):
    type = "data-novo-task"
    data: payloads.TaskCard


@attrs.define
class Heartbeat(DataChunk):
    type = "data-novo-heartbeat"
    data: payloads.Beat


@attrs.define
class ModelStepRestart(DataChunk, Withdrawal):
    """A model step runs again, and the parts that it names are withdrawn."""

    type = "data-novo-model-step-restart"
    decisive = ("data",)
    data: payloads.Attempt

    def __attrs_post_init__(self) -> None:
        list(self.superseded())  # a mistyped list must stop the frame

    def superseded(self) -> Iterator[tuple[PartKind, str]]:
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
