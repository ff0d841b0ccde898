"""The seam for protocols other than the AI SDK's."""

from ssepipe.operators.chunks import Chunk, Event
from ssepipe.operators.values.info import StreamInfo

DONE_EVENT = "[DONE]"  # the type of the `Event` that stands for the sentinel, so that logs keep it


class Translator:
    """Turns one answer's events into chunks. Each answer gets a new instance.

    Stored events are translated again when they are loaded, so use no clock and no random ids. Raise
    `ProtocolError` for an event that is broken in a way that would change the answer.
    """

    def start(self, info: StreamInfo) -> None:
        """Called first. `info.options` has the fields of the request, where they are known."""

    def feed(self, event: Event, out: list[Chunk]) -> None:
        """Append the chunks for `event` to `out`. An unknown event has none."""
        raise NotImplementedError

    def done(self, out: list[Chunk]) -> None:
        """Called for `data: [DONE]`, in protocols that send it."""
