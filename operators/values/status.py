"""How an answer ended."""

from enum import StrEnum

import attrs


class Status(StrEnum):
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
    """A status, with the service's own reason for it."""

    status: Status
    reason: str = ""
    code: str | None = None
