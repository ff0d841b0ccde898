"""What happens around the items: notices travel downstream beside them, in order."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import attrs

from ssepipe.operators.core.gate import Gate
from ssepipe.operators.values.errors import StreamError
from ssepipe.operators.values.status import Outcome

if TYPE_CHECKING:
    from ssepipe.operators.protocol.dialect import Dialect


@attrs.frozen
class Requesting:
    """A request is about to be sent. `secrets` are what of it an error must not repeat."""

    secrets: tuple[str, ...] = attrs.field(default=(), repr=False)


@attrs.frozen
class Responded:
    """A response's headers arrived. With `accepted`, a new connection's bytes follow."""

    headers: Mapping[str, str] = attrs.field(repr=False)  # look names up in lower case
    accepted: bool = True
    # The question was asked again, so this connection carries a new answer.
    afresh: bool = False
    # An operator upstream already drops what this connection repeats.
    deduped: bool = False


@attrs.frozen
class Reconnecting:
    """A connection ended before the answer did; the next request follows after `delay` seconds."""

    cause: StreamError
    delay: float


@attrs.frozen
class FramingEnded:
    """What a connection's `id:` and `retry:` lines left for the next one."""

    last_event_id: str
    retry: float | None


@attrs.frozen
class Speaking:
    """The decoder's dialect, so that the operators after it need not be told again."""

    dialect: "Dialect"
    guessed: bool = False


@attrs.frozen
class GatedBy:
    """The gate of a stream that others consume too: while it is shut, silence is not the service's."""

    gate: Gate


@attrs.frozen
class Done:
    """The `[DONE]` sentinel."""


@attrs.frozen
class AttachedAfter:
    """The chunks up to `cursor` will not come."""

    cursor: int


@attrs.frozen
class Ended:
    """How the answer ended, for operators that were not shown the chunks that say so."""

    outcome: Outcome | None


@attrs.frozen
class HalfCharacter:
    """A frame holds half of a UTF-16 surrogate pair."""


@attrs.frozen
class ReceivedAt:
    """The chunks that follow come from a store and first arrived at `time`. None: they are live again."""

    time: float | None


Notice = (
    Requesting
    | Responded
    | Reconnecting
    | FramingEnded
    | Speaking
    | GatedBy
    | Done
    | AttachedAfter
    | Ended
    | HalfCharacter
    | ReceivedAt
)
