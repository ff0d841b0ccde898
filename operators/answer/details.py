"""A dialect's own additions to the `Result`."""

from collections.abc import Mapping
from typing import Any

from ssepipe.operators.answer.result import Result
from ssepipe.operators.answer.timeline import Timeline
from ssepipe.operators.chunks import Chunk


class Details:
    """Gathers a dialect's own additions to the `Result`. A withdrawal of everything starts a new one.

    Attributes:
        timeline: Where to record spans of the dialect's own kinds.
    """

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline

    def see(self, chunk: Chunk) -> None:
        """Called with every chunk, except text deltas that only continue the one before."""

    def fields(self, result: Result) -> Mapping[str, Any]:
        """The fields of `result` to replace. Later chunks must not change what is returned."""
        return {}
