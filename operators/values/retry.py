"""How hard to try."""

from random import Random

import attrs
from attrs.validators import ge, optional

_USUAL_ATTEMPTS = 8


@attrs.frozen(kw_only=True)
class Retry:
    """When to reconnect, and when to give up. An event with new data is progress, and renews the budget.

    Attributes:
        attempts: Requests in a row that may bring nothing new. 0 never reconnects. None means `outage` for a stream
            that can be fetched again at any time, such as a run, and 8 for any other.
        outage: Seconds without progress or a keepalive that such a stream rides out.
        first_delay: Seconds of the first back-off, which then doubles. After a burst of ten, no connections start
            closer together.
        max_delay: The longest back-off. What the service asks for with `Retry-After` or `retry:` is honoured even if
            longer.
        healthy_after: Seconds after which a connection renews the budget even if it brought only keepalives.
        ask_again: Whether to ask once more, and pay again, when an answer can no longer be fetched.
        random: The source of the jitter.
    """

    attempts: int | None = attrs.field(default=None, validator=optional(ge(0)))
    outage: float = 900.0
    first_delay: float = 0.25
    max_delay: float = 15.0
    healthy_after: float = attrs.field(
        default=attrs.Factory(lambda retry: max(2.0, 2 * retry.max_delay), takes_self=True)
    )
    ask_again: bool = False
    random: Random = attrs.field(default=Random(), repr=False, eq=False)

    @property
    def most_attempts(self) -> int:
        """`attempts`, or its default for a stream that is not given `outage`."""
        return _USUAL_ATTEMPTS if self.attempts is None else self.attempts

    def delay(self, failures: int) -> float:
        """The back-off after that many earlier failures in a row, with jitter."""
        longest = min(self.max_delay, self.first_delay * 2.0 ** min(failures, 64))
        return self.random.uniform(longest / 2, longest)


RETRY = Retry()
