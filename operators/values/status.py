"""How an answer ended."""

from enum import StrEnum

import attrs


class Status(StrEnum):
    """How an answer ended. `result()` raises unless it is completed or declined.

    Attributes:
        COMPLETED: The whole answer arrived, and it ended normally.
        DECLINED: The service chose not to answer.
        FAILED: The request was refused, a frame was broken, or the service reported an error.
        CANCELLED: The service cancelled the answer.
        INCOMPLETE: Part of the answer is missing, or nothing shows that it is whole.
    """

    COMPLETED = "completed"
    DECLINED = "declined"
    FAILED = "failed"
    CANCELLED = "cancelled"
    INCOMPLETE = "incomplete"

    @property
    def whole(self) -> bool:
        """Whether the service said all that it meant to say."""
        return self in (Status.COMPLETED, Status.DECLINED)


@attrs.frozen
class Outcome:
    """A status, with the service's own reason for it.

    Attributes:
        status: How the answer ended.
        reason: The explanation, for the error's message.
        code: The code, for `StreamError.code`.
    """

    status: Status
    reason: str = ""
    code: str | None = None
