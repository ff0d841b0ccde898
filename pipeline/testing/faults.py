"""What can go wrong with one request."""

import attrs


class Fault:
    """Base of every fault."""


@attrs.frozen
class Interruption(Fault):
    """A fault at a position in the response body.

    Attributes:
        after: A number of bytes (from the end, if negative) or, as a float, a share of the body.
        frames: A number of whole frames, in place of `after`.
    """

    after: int | float = 0.5
    frames: int | None = attrs.field(default=None, kw_only=True)


@attrs.frozen
class Cut(Interruption):
    """Close the socket with the HTTP body unfinished.

    Attributes:
        after: Where: a number of bytes (from the end, if negative) or, as a float, a share of the body.
        frames: A number of whole frames, in place of `after`.
    """


@attrs.frozen
class Reset(Interruption):
    """Send a TCP reset.

    Attributes:
        after: Where: a number of bytes (from the end, if negative) or, as a float, a share of the body.
        frames: A number of whole frames, in place of `after`.
    """


@attrs.frozen
class Eof(Interruption):
    """End the HTTP body properly, although the stream is not over.

    Attributes:
        after: Where: a number of bytes (from the end, if negative) or, as a float, a share of the body.
        frames: A number of whole frames, in place of `after`.
    """


@attrs.frozen
class Lifetime(Interruption):
    """End the connection in good order between two frames; Novo sends `[DONE]` first.

    Attributes:
        after: Where: a number of bytes (from the end, if negative) or, as a float, a share of the body.
        frames: A number of whole frames, in place of `after`.
    """


@attrs.frozen
class Stall(Interruption):
    """Send nothing for `seconds`, then go on. Without `seconds`, wait until the client leaves.

    Attributes:
        seconds: How long the stall lasts.
        after: Where: a number of bytes (from the end, if negative) or, as a float, a share of the body.
        frames: A number of whole frames, in place of `after`.
    """

    seconds: float | None = attrs.field(default=None, kw_only=True)


@attrs.frozen
class Quiet(Stall):
    """Stall between two frames, but send a keepalive comment `every` so many seconds.

    Attributes:
        every: Seconds between keepalives.
    """

    every: float = attrs.field(default=0.05, kw_only=True)


@attrs.frozen
class Hangup(Fault):
    """Take the request, then close the socket before any header."""


@attrs.frozen
class Overlap(Fault):
    """Resume a Novo run or an OpenAI background response too early.

    Attributes:
        frames: How many frames are sent again.
    """

    frames: int = 3


@attrs.frozen
class Expired(Fault):
    """Refuse to stream an OpenAI background response again, now and later. It can still be fetched."""


@attrs.frozen
class DifferentReplay(Fault):
    """Replay a Vera or stock answer with other text. From then on, that text is the answer."""


@attrs.frozen
class AnotherAnswer(Fault):
    """Replay a Vera or stock answer under another message id, or resume a run under another run id."""


@attrs.frozen
class Tail(Fault):
    """Replay a Vera or stock answer from its last text delta, not from its beginning."""


@attrs.frozen
class MaintenancePage(Fault):
    """Reply with status 200 and an HTML page, and do nothing else."""


@attrs.frozen
class Refuse(Fault):
    """Reply with this status and a JSON body that holds `code`, and do nothing else.

    Attributes:
        status: The HTTP status.
        code: The service's own error code. By default, one that suits the status.
        retry_after: The `Retry-After` header.
    """

    status: int
    code: str | None = None
    retry_after: int | str | None = attrs.field(default=None, kw_only=True)


FINISHED = Refuse(204)
BAD_REQUEST = Refuse(400)
BAD_KEY = Refuse(401)
NOT_FOUND = Refuse(404)
RESUME_UNAVAILABLE = Refuse(500, "RESUME_UNAVAILABLE")
ANSWER_LOST = Refuse(500, "ANSWER_NOT_SAVED")
THREAD_LOST = Refuse(500, "THREAD_NOT_FOUND_ON_RESUME")

# Once a replay has been refused in one of these ways, every later one is too.
PERMANENT = (FINISHED, ANSWER_LOST, THREAD_LOST)
