"""For ids that promise nothing: they may be shared, unordered, or start again."""

from collections import OrderedDict
from typing import Any

from ssepipe.operators.chunks import Chunk
from ssepipe.operators.state.dedupe.base import Dedupe, id_of
from ssepipe.operators.values.errors import Incomplete


class ById(Dedupe):
    """A repeat has the id and the data of an event from an earlier connection, among the last `window` events.

    A source that tells of no connections is compared with all of those events.
    """

    reads_ids = True

    def __init__(self, window: int) -> None:
        self._window = window
        # For each event's digest: how often it was delivered, the last connection that had it, and how often that did.
        self._seen: OrderedDict[int, tuple[int, int, int]] = OrderedDict()
        self._connection = 0
        self._latest_id: str | int | None = None
        self._first: int | None = None
        self._at_start = False

    def new_connection(self) -> None:
        self._connection += 1
        self._at_start = True

    def admit(self, items: list[Any], out: list[Any]) -> None:
        for item in items:
            is_chunk, own_id = isinstance(item, Chunk), id_of(item)
            if own_id is not None:
                self._latest_id = own_id
            elif not (is_chunk and self._connection):
                out.append(item)
                continue
            # A chunk without an id goes by the one before it, since a resume after that id sends it again.
            digest = hash((self._latest_id, item.to_json() if is_chunk else (item.event, item.payload)))
            if is_chunk:
                self._check_reach(digest)
            if self._is_new(digest):
                out.append(item)

    def _is_new(self, digest: int) -> bool:
        delivered, connection, times = self._seen.get(digest, (0, 0, 0))
        times = times + 1 if connection == self._connection > 0 else 1
        self._seen[digest] = max(delivered, times), self._connection, times
        if len(self._seen) > self._window:
            self._seen.popitem(last=False)
        return times > delivered

    def _check_reach(self, digest: int) -> None:
        if self._first is None:
            self._first = digest
        elif self._at_start and digest == self._first and digest not in self._seen:
            raise Incomplete(f"the service started again, more than {self._window:,} events back (dedupe_window)")
        self._at_start = False
