"""One event of an event stream."""

import msgspec

DONE = b"[DONE]"  # the data with which many services close a response


class Frame(msgspec.Struct, gc=False):
    """One event. A Struct because one is made per token, and its constructor is in C.

    Attributes:
        payload: Its data, as bytes.
        cursor: Its own id, if that is an integer.
        event: Its `event:` name.
        raw_id: `id`, as bytes.
        raw_last_event_id: `last_event_id`, as bytes.
        number: Its place among the frames of its connection, from 1.
    """

    payload: bytes
    cursor: int | None = None
    event: str = "message"
    raw_id: bytes | None = None
    raw_last_event_id: bytes = b""
    number: int = 0

    @property
    def data(self) -> str:
        """Its data, with a line break between its `data:` lines."""
        return _text(self.payload)

    @property
    def id(self) -> str | None:
        """This frame's own id."""
        return None if self.raw_id is None else _text(self.raw_id)

    @property
    def last_event_id(self) -> str:
        """The latest id so far, as a browser reports it."""
        return _text(self.raw_last_event_id)

    @property
    def event_id(self) -> str | None:
        """Its own id, where `cursor` does not spell it."""
        if not self.raw_id or (self.cursor is not None and self.raw_id == b"%d" % self.cursor):
            return None
        return _text(self.raw_id)

    @property
    def has_data(self) -> bool:
        """Whether its data is more than white space or `[DONE]`."""
        return self.payload.strip() not in (b"", DONE)

    def __repr__(self) -> str:
        return f"Frame(event={self.event!r}, data={self.data!r}, id={self.id!r})"


class Joined(bytes):
    """The empty payload of a chunk that stands for the deltas of several frames. They have no ids but cursors."""

    frames: list[Frame]


def _text(raw: bytes) -> str:
    return raw.decode("utf-8", "replace")
