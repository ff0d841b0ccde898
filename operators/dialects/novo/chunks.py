"""Novo's `data-novo-*` chunks."""

import re
from collections.abc import Iterator
from typing import get_args

import attrs

from ssepipe.operators.chunks import DataChunk, Payload, Withdrawal
from ssepipe.operators.chunks.structuring import DecisiveMisfit
from ssepipe.operators.chunks.withdrawals import PartKind

_SUPERSEDED = re.compile(r"superseded(\w*)Ids")
_KINDS: tuple[PartKind, ...] = get_args(PartKind)


@attrs.define
class RunError(Payload):
    type: str | None = None
    code: str | None = None
    message: str | None = None
    reference: str | None = None


@attrs.define
class TerminalData(Payload):
    decisive = ("status",)
    status: str
    terminal_reason: str | None = None
    error: RunError | None = None


@attrs.define
class Terminal(DataChunk):
    type = "data-novo-terminal"
    decisive = ("data",)
    data: TerminalData


@attrs.define
class WorkerTerminal(DataChunk):
    type = "data-novo-worker-terminal"
    decisive = ("data",)
    data: TerminalData


@attrs.define
class ModelStepRestartData(Payload):
    attempt: int | None = None


@attrs.define
class ModelStepRestart(DataChunk, Withdrawal):
    """A model step runs again, and the parts that it names are withdrawn."""

    type = "data-novo-model-step-restart"
    decisive = ("data",)
    data: ModelStepRestartData

    def __attrs_post_init__(self) -> None:
        list(self.superseded())  # a mistyped list must stop the frame

    def superseded(self) -> Iterator[tuple[PartKind, str]]:
        # The spec gives only the pattern of these field names, so the kind is told from their words.
        for name, ids in self.data.raw.items():
            if (found := _SUPERSEDED.fullmatch(name)) and ids is not None:
                if not isinstance(ids, list) or not all(isinstance(part_id, str) for part_id in ids):
                    raise DecisiveMisfit(f"data.{name}")
                words = [word.lower().removesuffix("s") for word in re.findall("[A-Z][a-z]*", found[1])]
                for kind in [kind for kind in _KINDS if kind in words] or _KINDS:
                    yield from ((kind, part_id) for part_id in ids)


CHUNKS = (Terminal, WorkerTerminal, ModelStepRestart)
