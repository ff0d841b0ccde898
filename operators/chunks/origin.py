"""Which answer a chunk belongs to."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ssepipe.operators.values.info import StreamInfo

if TYPE_CHECKING:
    from ssepipe.operators.state.progress import Progress

Mask = Callable[[StreamInfo], StreamInfo]


class Origin:
    """Travels on each chunk and error, so that no Rx operator can separate it from them.

    Two chunks belong to the same answer if their origins have the same `progress`.

    Attributes:
        progress: The state of the stream that the chunk came from.
        stored_at: For a chunk that was read from a store, when it first arrived.
    """

    __slots__ = ("_mask", "_masked", "progress", "stored_at")

    def __init__(self, progress: "Progress", stored_at: float | None = None, mask: Mask | None = None) -> None:
        self.progress = progress
        self.stored_at = stored_at  # when a chunk that comes from a store first arrived
        self._mask = mask
        self._masked: tuple[StreamInfo, StreamInfo] | None = None

    @property
    def info(self) -> StreamInfo:
        """The stream's ids, question and labels, as the operators upstream let them through."""
        info = self.progress.info
        if self._masked is None or self._masked[0] is not info:
            self._masked = info, self.mask(info)
        return self._masked[1]

    @property
    def received_at(self) -> float:
        """When the stream's latest chunks arrived, in seconds since the epoch."""
        return self.stored_at or self.progress.received_at

    def mask(self, info: StreamInfo) -> StreamInfo:
        """`info` without what an operator upstream has redacted."""
        return self._mask(info) if self._mask else info

    def mask_error(self, text: str) -> str:
        """An error's message or code, as the operators upstream let it through."""
        return self.mask(StreamInfo(stream_id="", error=text)).error or ""

    def masked(self, mask: Mask) -> "Origin":
        """The same origin, for consumers that may see its `info` only through `mask`."""
        return Origin(self.progress, self.stored_at, lambda info: mask(self.mask(info)))

    def __deepcopy__(self, memo: object) -> "Origin":
        return self

    def __reduce__(self) -> Any:
        return type(None), ()  # a running stream cannot go to another process
