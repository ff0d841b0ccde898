"""What an answer cost."""

import attrs

from ssepipe.operators.chunks.base import Chunk, Payload
from ssepipe.operators.values.json_text import Json


@attrs.define(slots=False, getstate_setstate=True)  # a dialect may combine it with a base class that has slots
class Usage(Payload):
    """Tokens and cost, meaning the same for every service. None is "not reported"; `raw` has the service's figures."""

    cost_cents: float | None = None
    """The price, if the service states one."""
    input_tokens: int | None = None
    """Tokens read, cached ones included."""
    output_tokens: int | None = None
    """Tokens written, reasoning included."""
    cache_read_tokens: int | None = None
    """The input tokens that came from the prompt cache."""
    cache_write_tokens: int | None = None
    """The input tokens that were written to the prompt cache."""
    reasoning_tokens: int | None = None
    """The output tokens that were spent on reasoning."""


@attrs.define
class UsageReported(Chunk):
    """A translator's report of the usage so far. The last one becomes `Result.usage`."""

    type = "ssepipe-usage"
    usage: Usage
    reported: Json
    """The service's own figures."""

    def total(self) -> Usage:
        """`usage`, with the service's own figures as its `raw`."""
        total = attrs.evolve(self.usage)
        total._raw = self.reported
        return total
