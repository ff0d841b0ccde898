"""Reads and follows stored logs from an event loop, without a writer's lock."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Callable
from typing import NamedTuple, Self

import attrs

from ssepipe.archive.opening import AsyncConnection, store_for
from ssepipe.operators.values.errors import SinkError, UsageError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.status import Status
from ssepipe.sinks.base import Entry, Stored
from ssepipe.sinks.stores.connection import Connection, NoStore
from ssepipe.sinks.tables import log_entries, storable
from ssepipe.sinks.targets import Target

_PAGE = 512  # entries
_PAGES_KEPT = 4  # for each stream
_POLL_EVERY = 0.05  # seconds
_REST_PER_WORK = 3  # so that polling many streams takes at most a quarter of the time
_PROBE_EVERY = 0.5  # seconds between looks at a stream's lock
_DEAD_AFTER = 3.0  # seconds; a writer takes less to lock its streams again after a restart of the database
_DIED = "the process that wrote the stream died before its end"


class Page(NamedTuple):
    """Consecutive entries of a log, with the latest that is known of their stream."""

    info: StreamInfo
    entries: list[Entry]


@attrs.define(eq=False)
class _Followed:
    """What the followers of one stream share."""

    followers: int = 0
    stored: Stored | None = None
    ended: bool = False
    error: Exception | None = None
    changed: asyncio.Event = attrs.Factory(asyncio.Event)
    pages: dict[tuple[int, int], asyncio.Future[list[Entry]]] = attrs.Factory(dict)
    probed_at: float = float("-inf")
    unlocked_since: float | None = None

    def announce(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()


class LogReader:
    """For one event loop. Its users share a connection and a poll, and the followers of a stream share its pages.

    Raises:
        UsageError: `target` is no store.
    """

    def __init__(self, target: Target) -> None:
        self._store = store_for(target)
        self._connection = AsyncConnection(self._store)
        self._followed: dict[str, _Followed] = {}
        self._poller: asyncio.Task[None] | None = None
        self._due = asyncio.Event()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Disconnect. Whoever still follows a running stream gets a `SinkError`."""
        self._fail_all(SinkError(f"the reader of {self._store.name} was closed"))
        if self._poller:
            await asyncio.wait([self._poller])
        await self._connection.aclose()

    async def find(self, stream_id: str) -> Stored | None:
        """What is stored of a stream. None if there is no such stream, or no store yet."""
        try:
            return await self._connection.call(lambda connection: connection.find(storable(stream_id)))
        except NoStore:
            return None

    async def read(self, stream_id: str, seq: int, limit: int) -> list[Entry]:
        """At most `limit` entries of a stream's log."""
        name = storable(stream_id)
        return await self._connection.call(lambda connection: log_entries(connection.chunks(name, seq, limit)))

    def wake(self) -> None:
        """Poll now."""
        self._due.set()

    async def follow(self, stream_id: str, seq: int = 0) -> AsyncGenerator[Page, None]:
        """The log from `seq` on, until the stream has stopped. Only the last page's `info` has a status.

        Raises:
            UsageError: There is no such stream.
            SinkError: The store cannot be read, or the stream was deleted meanwhile.
        """
        name, told = storable(stream_id), None
        followed = self._join(name)
        try:
            with self._connection.held():
                while True:
                    stored, ended, changed = followed.stored, followed.ended, followed.changed
                    if stored is None or not (seq < stored.count or ended or stored.info != told):
                        if followed.error:
                            raise followed.error
                        await changed.wait()
                        continue
                    stop = min(stored.count, (seq // _PAGE + 1) * _PAGE)
                    entries = await self._page(name, followed, seq, stop) if seq < stop else []
                    seq, told = seq + len(entries), stored.info
                    if ended and seq >= stored.count:
                        yield Page(told, entries)
                        return
                    yield Page(attrs.evolve(told, status=None) if told.status else told, entries)
        finally:
            followed.followers -= 1
            if not followed.followers and self._followed.get(name) is followed:
                del self._followed[name]
                self.wake()

    def _join(self, name: str) -> _Followed:
        if name not in self._followed:
            self._followed[name] = _Followed()
            self.wake()
        if self._poller is None or self._poller.done():
            self._poller = asyncio.create_task(self._poll())
        self._followed[name].followers += 1
        return self._followed[name]

    async def _page(self, name: str, followed: _Followed, seq: int, stop: int) -> list[Entry]:
        if (seq, stop) not in followed.pages:
            if len(followed.pages) >= _PAGES_KEPT:
                del followed.pages[next(iter(followed.pages))]
            followed.pages[seq, stop] = reading = asyncio.ensure_future(self.read(name, seq, stop - seq))
            reading.add_done_callback(lambda done: done.cancelled() or done.exception())  # all may have left
        entries = await asyncio.shield(followed.pages[seq, stop])
        if len(entries) != stop - seq:
            raise SinkError(f"the stored log has a gap after its first {seq} chunks")
        return entries

    async def _poll(self) -> None:
        while self._followed:
            self._due.clear()
            started, asked = time.monotonic(), dict(self._followed)
            try:
                found, unlocked = await self._connection.call(_looking_at(asked, started), lambda: not self._followed)
            except NoStore:
                found, unlocked = {}, {}
            except Exception as error:
                self._fail_all(error)
                continue
            for name, followed in asked.items():
                if self._followed.get(name) is followed:
                    self._update(name, followed, found.get(name), unlocked.get(name))
            if self._followed:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(max(_POLL_EVERY, (time.monotonic() - started) * _REST_PER_WORK), 1)):
                        await self._due.wait()

    def _update(self, name: str, followed: _Followed, stored: Stored | None, unlocked: bool | None) -> None:
        before, now = followed.stored, time.monotonic()
        if stored is None:
            gone = SinkError(f"the stream was deleted from {self._store.name} while it was being followed")
            followed.error = gone if before else UsageError(f"{self._store.name} holds no stream {name!r}")
        else:
            if unlocked is not None:
                followed.probed_at, followed.unlocked_since = (
                    now,
                    (followed.unlocked_since or now) if unlocked else None,
                )
            status = stored.info.status
            if unlocked and not status and stored == before and now - (followed.unlocked_since or now) >= _DEAD_AFTER:
                stored = Stored(
                    attrs.evolve(stored.info, status=(status := Status.INCOMPLETE), error=_DIED), stored.count
                )
            # A stream that is not whole but locked is being resumed.
            followed.stored, followed.ended = stored, bool(status and (status.whole or unlocked))
        if followed.ended or followed.error:
            del self._followed[name]
        if followed.ended or stored != before or followed.error:
            followed.announce()

    def _fail_all(self, error: Exception) -> None:
        for followed in self._followed.values():
            followed.error = error
            followed.announce()
        self._followed.clear()
        self.wake()


def _looking_at(
    streams: dict[str, _Followed], now: float
) -> Callable[[Connection], tuple[dict[str, Stored], dict[str, bool]]]:
    due = {name for name, followed in streams.items() if now - followed.probed_at >= _PROBE_EVERY}

    def look(connection: Connection) -> tuple[dict[str, Stored], dict[str, bool]]:
        found = connection.find_many(streams.keys())
        statuses = ((name, stored.info.status) for name, stored in found.items())
        in_doubt = [name for name, status in statuses if (not status.whole if status else name in due)]
        return found, {name: not connection.is_being_written(name) for name in in_doubt}

    return look
