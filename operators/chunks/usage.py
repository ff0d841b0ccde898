"""What an answer cost."""

import attrs

from ssepipe.operators.chunks.base import Chunk, Payload
from ssepipe.operators.values.json_text import Json


@attrs.define(slots=False, getstate_setstate=True)  # a dialect may combine it with a base class that has slots
class Usage(Payload):
    """Tokens and cost, meaning the same for every service. None is "not reported"; `raw` has the service's figures.

    Attributes:
        cost_cents: The price, if the service states one.
        input_tokens: Tokens read, cached ones included.
        output_tokens: Tokens written, reasoning included.
        cache_read_tokens: The input tokens that came from the prompt cache.
        cache_write_tokens: The input tokens that were written to the prompt cache.
        reasoning_tokens: The output tokens that were spent on reasoning.
    """

    cost_cents: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


@attrs.define
class UsageReported(Chunk):
    """A translator's report of the usage so far. The last one becomes `Result.usage`.

    Attributes:
        reported: The service's own figures.
        usage: The figures, in the form that all services share.
    """

    type = "ssepipe-usage"
    usage: Usage
    reported: Json

    def total(self) -> Usage:
        """`usage`, with the service's own figures as its `raw`."""
        total = attrs.evolve(self.usage)
        total._raw = self.reported
        return total
