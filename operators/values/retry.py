"""How hard to try."""

from random import Random

import attrs


@attrs.frozen(kw_only=True)
class Retry:
    # Requests in a row that may bring nothing new before the stream is given up. 0 never reconnects.
    attempts: int = attrs.field(default=8, validator=attrs.validators.ge(0))
    first_delay: float = 0.25
    # Caps our own back-off. What the service asks for with `Retry-After` or `retry:` is always honoured.
    max_delay: float = 15.0
    # A connection that lived this long renews the budget even if it brought only keepalives.
    healthy_after: float = attrs.field(
        default=attrs.Factory(lambda retry: max(2.0, 2 * retry.max_delay), takes_self=True)
    )
    # Ask once more, and pay again, when an answer can no longer be fetched.
    ask_again: bool = False
    random: Random = attrs.field(default=Random(), repr=False, eq=False)

    def delay(self, failures: int) -> float:
        longest = min(self.max_delay, self.first_delay * 2.0 ** min(failures, 64))
        return self.random.uniform(longest / 2, longest)


RETRY = Retry()
