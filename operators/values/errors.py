"""Every run-time error. Messages hold no keys, questions or answers."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

from ssepipe.operators.values.status import Status

if TYPE_CHECKING:
    from ssepipe.operators.answer.result import Result
    from ssepipe.operators.chunks.origin import Origin

KEY_REFUSED = (401, 402, 403)  # HTTP statuses that no other request with the same key would escape


class StreamError(Exception):
    """Something kept the answer from being whole. `partial` holds all that did arrive.

    Attributes:
        status: The status of the `Result` that it leaves.
        partial: All that did arrive. Set by `assemble` and `Stream`; None where neither was involved.
        results: If it stopped a batch: the `Results` so far.
        origin: The answer that it stopped.
        restored: Whether `cause` is a whole earlier message, from a store or a capture.
        cause: What went wrong, without the status, code and request id that `str()` adds.
        http_status: The status of the response that refused the request, if one did.
        code: A code for programs to branch on, if there is one.
        request_id: The service's id for the request, to quote to its support.
        thread_id: The service's id for the conversation.
        message_id: The service's id for the message.
        protocol_version: The version of the protocol that the response declared.
    """

    status = Status.FAILED
    partial: "Result" = None  # type: ignore[assignment]
    results: Any = None
    origin: "Origin | None" = None
    restored = False

    def __init__(self, cause: str, *, http_status: int | None = None, code: str | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.http_status = http_status
        self.code = code
        self.request_id: str | None = None
        self.thread_id: str | None = None
        self.message_id: str | None = None
        self.protocol_version: str | None = None

    def __str__(self) -> str:
        facts = {"HTTP": self.http_status, "code": self.code, "request": self.request_id}
        known = ", ".join(f"{name} {value}" for name, value in facts.items() if value is not None)
        return printable(f"{self.cause} ({known})" if known and not self.restored else self.cause)

    def __copy__(self) -> Self:
        copy = type(self)(self.cause)
        vars(copy).update(vars(self))
        copy.__cause__ = self.__cause__
        return copy


class UsageError(StreamError, ValueError):
    """The call itself is wrong: a missing key, a missing file, an unknown dialect."""


class MissingExtra(UsageError, ImportError):
    """An optional dependency is not installed."""


class Refused(StreamError):
    """The service answered, but not with an event stream.

    Attributes:
        retry_after: The seconds that the service asked us to wait, if it did.
        permanent: Whether the service says that trying again would not help.
        detail: The service's own explanation. It may quote the question, so it is not part of the message.
    """

    retry_after: float | None = None
    permanent = False
    detail: Any = None


class Unreachable(StreamError):
    """No connection was made, so the request was surely not sent.

    Attributes:
        permanent: Whether trying again would not help.
    """

    permanent = False


class ProtocolError(StreamError):
    """A frame is broken in a way that would change the answer."""


class LimitExceeded(ProtocolError):
    """Input went past one of the `Limits`."""


class Incomplete(StreamError):
    """The end of the answer could not be reached."""

    status = Status.INCOMPLETE


class Dropped(Incomplete):
    """A connection broke or fell silent."""

    silence = 0.0  # seconds without a byte before it was given up


class BeginningMissing(Incomplete):
    """The stream was attached after a cursor. Iterating it is no error, but its `Result` is not whole."""


class Cancelled(StreamError):
    """The service cancelled the answer."""

    status = Status.CANCELLED


class Failed(StreamError):
    """The service reported that the answer failed."""


class MissedChunks(StreamError):
    """A consumer arrived after chunks had gone by."""


class SinkError(StreamError):
    """A sink failed. The message names it, and `__cause__` is what it raised."""

    status = Status.INCOMPLETE


def hidden(text: str, secrets: Iterable[str]) -> str:
    """`text`, which a service chose, without what it may have echoed."""
    for secret in secrets:
        if len(secret) >= 8:  # hiding shorter ones would blank out ordinary words
            text = text.replace(secret, "[hidden]")
    return text


def printable(text: str) -> str:
    """Escape control characters, since services choose parts of our messages and terminals show them."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
