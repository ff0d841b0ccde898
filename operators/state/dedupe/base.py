"""What the ways of dropping repeats have in common."""

from typing import Any

from ssepipe.operators.core.frame import Frame


class Dedupe:
    """Drops nothing, which suits a service that never resumes. Items are frames or chunks."""

    __slots__ = ()
    catching_up = False  # whether this connection is still repeating what was delivered
    reads_ids = False  # whether the service resumes after an id
    spared = 0  # deltas that were delivered inside another one
    dropped = 0  # repeats that count towards the position all the same

    def new_connection(self) -> None:
        pass

    def admit(self, items: list[Any], out: list[Any]) -> None:
        """Append the new items to `out`."""
        out += items

    def takes_joined(self, frames: list[Frame]) -> bool:
        """Whether it can still do its work if neighbouring deltas among `frames` are decoded as one chunk."""
        return False


def id_of(item: Any) -> str | int | None:
    return item.event_id or item.cursor  # type: ignore[no-any-return]
