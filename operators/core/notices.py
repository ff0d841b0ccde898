"""What happens around the items. Notices travel downstream beside them, in order, and are never items themselves."""

from collections.abc import Mapping

import attrs

from ssepipe.operators.values.errors import StreamError


class Notice:
    """The base class of all notices."""

    __slots__ = ()


@attrs.frozen
class Requesting(Notice):
    """A request is about to be sent.

    Attributes:
        secrets: What of the request an error message must not repeat.
    """

    secrets: tuple[str, ...] = attrs.field(default=(), repr=False)


@attrs.frozen
class Responded(Notice):
    """A response's headers arrived.

    Attributes:
        headers: Look names up in lower case.
        accepted: Whether it is the stream, so that a new connection's bytes follow.
        afresh: Whether the question was asked again, so that this connection carries a new answer.
        asked: Whether it responds to the question itself, rather than to a request to attach or resume.
    """

    headers: Mapping[str, str] = attrs.field(repr=False)
    accepted: bool = True
    afresh: bool = False
    asked: bool = False


@attrs.frozen
class Reconnecting(Notice):
    """A connection ended before the answer did, or a request was refused for now.

    Attributes:
        cause: What went wrong.
        delay: Seconds until the next request.
    """

    cause: StreamError
    delay: float


@attrs.frozen
class Done(Notice):
    """The `[DONE]` sentinel."""


@attrs.frozen
class Restored(Notice):
    """All that a store held of the stream has been delivered. What follows is live."""


# The rest pass between ssepipe's own stages, and do not reach `Stream.notices`.


class Internal(Notice):
    __slots__ = ()


@attrs.frozen
class HalfCharacter(Internal):
    """A frame holds half of a UTF-16 surrogate pair."""


@attrs.frozen
class HalfFrame(Internal):
    """The bytes ended inside a frame that has data, and is not `[DONE]`."""


@attrs.frozen
class ReadingFile(Internal):
    """The source is a file, so whatever follows the answer's end can be checked too."""


@attrs.frozen
class Restoring(Internal):
    """The frames that follow come from a store, and first arrived at `received_at`. None: they are live again."""

    received_at: float | None
