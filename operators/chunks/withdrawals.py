"""The event by which content that was delivered stops being part of the answer."""

from collections.abc import Iterable
from typing import Literal

import attrs

from ssepipe.operators.chunks.base import Chunk

PartKind = Literal["text", "reasoning", "tool", "source"]


class Withdrawal:
    """Every chunk that takes content back is one of these, whatever its `type`."""

    __slots__ = ()

    def superseded(self) -> Iterable[tuple[PartKind, str]]:
        """The parts that it names by kind and id, if it withdraws by name."""
        return ()


@attrs.define
class Restarted(Chunk, Withdrawal):
    """Everything so far is withdrawn: a replay differed, or the question was asked again.

    Attributes:
        reason: Why the answer starts again.
    """

    type = "ssepipe-withdrawal"
    reason: str


@attrs.define
class ResetStep(Chunk, Withdrawal):
    """The parts of the current step are withdrawn."""

    type = "reset-step"
