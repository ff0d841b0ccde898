"""What a stream has delivered so far, and so what is new."""

from typing import Any

from ssepipe.operators.chunks import Restarted
from ssepipe.operators.core.frame import Frame
from ssepipe.operators.state.dedupe.base import Dedupe, id_of
from ssepipe.operators.state.dedupe.choice import dedupe_for


class Delivered:
    """`after` is the cursor that the stream was attached after."""

    __slots__ = (
        "_after", "_connected", "_dedupe", "_resumes", "_window", "catching_up", "count", "cursor", "empty",
        "last_event_id",
    )  # fmt: skip

    def __init__(self, resumes: str, after: int | None, window: int, *, connected: bool) -> None:
        self.count = 0
        self.empty = 0  # frames among them that have no data, and so are no progress
        self.catching_up = False  # whether this connection is still replaying what was delivered
        self.cursor = after
        self.last_event_id: str | int | None = after
        self._resumes, self._after, self._window, self._connected = resumes, after, window, connected
        self._dedupe: Dedupe | None = None  # chosen when the first item is there

    @property
    def sent(self) -> int:
        """How many chunks the service counts as sent."""
        return self.count + (self._dedupe.dropped if self._dedupe else 0)

    @property
    def reached(self) -> int:
        """How many events with data the answer has so far."""
        return self.count - self.empty + (self._dedupe.spared if self._dedupe else 0)

    def new_connection(self) -> None:
        self._connected = True
        if self._dedupe:
            self._dedupe.new_connection()
            self.catching_up = self._dedupe.catching_up

    def takes_joined(self, frames: list[Frame]) -> bool:
        return (self._dedupe or self._choose(frames[0], of_frames=False)).takes_joined(frames)

    def admit(self, items: list[Any], fresh: list[Any]) -> None:
        """Put the new items into the empty list `fresh`. A replay that differs puts a `Restarted` first."""
        dedupe = self._dedupe or self._choose(items[0], of_frames=isinstance(items[0], Frame))
        try:
            dedupe.admit(items, fresh)
        finally:
            self.catching_up = dedupe.catching_up
            self.count = len(fresh) - 1 if fresh and type(fresh[0]) is Restarted else self.count + len(fresh)
            for item in reversed(fresh) if dedupe.reads_ids else ():
                if (found := item.event_id or item.cursor) is not None:
                    self.last_event_id = found
                    self.cursor = self.cursor if item.cursor is None else item.cursor
                    break

    def _choose(self, first: Any, *, of_frames: bool) -> Dedupe:
        has_id = id_of(first) is not None
        self._dedupe = dedupe_for(self._resumes, self._after, self._window, of_frames=of_frames, has_id=has_id)
        if self._connected:
            self._dedupe.new_connection()
        return self._dedupe
