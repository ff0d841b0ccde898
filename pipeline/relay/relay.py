"""Runs streams into a store, and serves their readers from it."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncGenerator, Coroutine, Iterable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Self

from reactivex import Observable

from ssepipe.archive.following import followed_stream
from ssepipe.archive.load import Rebuilder
from ssepipe.archive.log_reader import LogReader
from ssepipe.bridge.inbox import pull
from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.core.tasks import finish, running_loop, start_task
from ssepipe.operators.protocol import registry
from ssepipe.operators.protocol.dialect import Dialect
from ssepipe.operators.to_ui_stream import to_ui_stream
from ssepipe.operators.ui.events import UNAVAILABLE, event
from ssepipe.operators.values.errors import StreamError, UsageError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.limits import LIMITS, Limits
from ssepipe.relay.feed import LAST_ID, Feed
from ssepipe.sinks.held import Into, held_open, sinks_of
from ssepipe.sinks.stores.store import Store
from ssepipe.stream.resume import conflict
from ssepipe.stream.stream import Stream

_log = logging.getLogger("ssepipe")
_LINGER = 0.03  # seconds; readers see a chunk only once it is stored
_LAST_READ = 1.0  # seconds for feeds to read the ends of their streams, when the relay closes


class _Started(NamedTuple):
    info: StreamInfo  # before it ran
    task: asyncio.Task[None]


class _Wanted(NamedTuple):
    """Readers that want the same share a feed."""

    stream_id: str
    continues: str | None
    writing: asyncio.Task[None] | None


class Relay:
    """Stores answers, and passes them live to browsers as the AI SDK's UI message stream.

    Readers follow the store's log, so they slow nobody and may be in any process. Use it in `async with`.

    Args:
        into: A store, or a list of sinks. Readers are served from the first store among them.
        keepalive: Seconds of silence after which readers get a comment.
        grace: Seconds that leaving the block gives running streams, before they are stopped and stored as they are.
        dialects: Your own, which are looked up by name before the bundled ones.
        limits: For reading the log.

    Attributes:
        HEADERS: The response headers to send with `attach`.

    Raises:
        UsageError: `into` has no store.
    """

    HEADERS: ClassVar[Mapping[str, str]] = MappingProxyType(
        {
            "content-type": "text/event-stream",
            "cache-control": "no-store, no-transform",
            "x-accel-buffering": "no",
            "x-vercel-ai-ui-message-stream": "v1",
        }
    )

    def __init__(
        self,
        into: Into,
        *,
        keepalive: float = 15,
        grace: float = 10,
        dialects: Iterable[Dialect] = (),
        limits: Limits = LIMITS,
    ) -> None:
        self._sinks = sinks_of(into)
        if (store := next((sink for sink in self._sinks if isinstance(sink, Store)), None)) is None:
            raise UsageError("a relay needs a store in into=: use SQLite, PostgreSQL, JSONL or DuckDB")
        if not keepalive > 0:
            raise UsageError("keepalive= takes a number of seconds above 0")
        self._store, self._keepalive, self._grace = store, keepalive, grace
        self._rebuilder = Rebuilder({dialect.name: dialect for dialect in dialects}, limits)
        self._reader = LogReader(store)
        self._held = contextlib.AsyncExitStack()
        self._loop: asyncio.AbstractEventLoop | None = None  # while it is open
        self._started: dict[str, _Started] = {}
        self._feeds: dict[_Wanted, tuple[Feed, asyncio.Task[None]]] = {}  # those that new readers may join
        self._filling: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        await self._held.enter_async_context(held_open(self._sinks))
        self._reader, self._loop = LogReader(self._store), asyncio.get_running_loop()
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._loop = None
        writing = [started.task for started in self._started.values()]
        async with self._held:
            try:
                if writing and (error is None or isinstance(error, Exception)):
                    await asyncio.wait(writing, timeout=self._grace)
            finally:
                for task in writing:
                    task.cancel()
                try:
                    await finish(writing)
                finally:
                    await self._end_feeds()

    async def _end_feeds(self) -> None:
        feeding = list(self._filling)
        try:
            if feeding:
                await asyncio.wait(feeding, timeout=_LAST_READ)
        finally:
            for task in feeding:
                task.cancel()
            await finish([*feeding, start_task(self._reader.aclose)])

    def _check_open(self) -> None:
        if self._loop is None or self._loop is not running_loop():
            raise UsageError("use a relay inside its `async with` block, from that event loop")

    # Writing

    def start(self, stream: Observable[Chunk]) -> str:
        """Run a stream, or a pipeline on one, to its end, whoever reads. Returns its id: its `key` or its run's id.

        An id that is running or stored, in this process or another, is not asked for again.

        Raises:
            UsageError: Another request is running under that id, or the stream cannot be relayed.
        """
        self._check_open()
        stream = stream if isinstance(stream, Stream) else Stream.of_chunks(stream)
        info = stream.info
        if running := self._started.get(info.stream_id):
            if (running.info.fingerprint, running.info.processed) != (info.fingerprint, info.processed):
                raise UsageError("another request is running under this key: choose a new key")
            return info.stream_id
        if info.after is not None:
            raise UsageError("a relay needs an answer from its beginning: leave out after=")
        if info.dialect and info.dialect not in self._rebuilder.dialects:
            try:
                registry.named(info.dialect)
            except UsageError:
                raise UsageError(f"pass the dialect {info.dialect!r} to the relay in dialects=") from None
        writing = stream.into(*self._sinks, check=False)
        for writer in stream._shared.run.sinks.writers:
            if writer.sink is self._store:
                writer.linger = min(writer.linger, _LINGER)
        task = asyncio.create_task(self._write(info.stream_id, writing))
        self._started[info.stream_id] = _Started(info, task)
        task.add_done_callback(lambda _: (self._started.pop(info.stream_id), writing.close()))
        return info.stream_id

    async def _write(self, stream_id: str, writing: Coroutine[Any, Any, Result]) -> None:
        try:
            await writing
        except StreamError as error:
            _log.warning("stream %r: the relay could not store it: %s", stream_id, error.cause)
        self._reader.wake()

    # Reading

    async def find(self, stream_id: str) -> StreamInfo | None:
        """What is known of a stream, or None if there is none. Its `status` is None while it runs."""
        self._check_open()
        started, stored = self._started.get(stream_id), await self._reader.find(stream_id)
        if stored and not (started and stored.info.status and not stored.info.status.whole):
            return stored.info
        return started and started.info

    async def has_events(self, stream_id: str, last_event_id: str | None = None) -> bool:
        """False if there is no such stream, or the reader has had its last event. Answer with status 204 then."""
        return last_event_id != LAST_ID and await self.find(stream_id) is not None

    def attach(
        self, stream_id: str, last_event_id: str | None = None, *, continues: str | None = None
    ) -> AsyncGenerator[bytes, None]:
        """The body of a response: a stream's events from its beginning, and then live until its end.

        Any failure, also an unknown id, is an `error` event. Who may read a stream is yours to decide.

        Args:
            stream_id: As `start` returned it.
            last_event_id: The request's `Last-Event-ID` header, to go on after that event.
            continues: As for `to_ui_stream`.
        """
        self._check_open()
        return self._read(stream_id, last_event_id, continues, self._started.get(stream_id))

    async def _read(
        self, stream_id: str, last_event_id: str | None, continues: str | None, started: _Started | None
    ) -> AsyncGenerator[bytes, None]:
        if last_event_id == LAST_ID:
            return
        if self._loop is None:
            yield event(UNAVAILABLE)
            return
        wanted = _Wanted(stream_id, continues, started and started.task)
        if wanted not in self._feeds:
            feed = Feed(self._keepalive)
            self._filling.add(filling := asyncio.create_task(self._fill(feed, wanted, started)))
            filling.add_done_callback(lambda task: self._after_filling(task, feed, wanted))
            self._feeds[wanted] = feed, filling
        feed, filling = self._feeds[wanted]
        feed.readers += 1
        try:
            async for data in feed.read(last_event_id):
                yield data
        finally:
            feed.readers -= 1
            if not feed.readers:
                self._withdraw(feed, wanted)
                filling.cancel()
                feed.close()

    def _withdraw(self, feed: Feed, wanted: _Wanted) -> None:
        """Later readers get a new feed, since the stream may be resumed or deleted."""
        if wanted in self._feeds and self._feeds[wanted][0] is feed:
            del self._feeds[wanted]

    def _after_filling(self, task: asyncio.Task[None], feed: Feed, wanted: _Wanted) -> None:
        self._filling.remove(task)
        self._withdraw(feed, wanted)
        error = None if task.cancelled() else task.exception()
        if error:
            reason = error.cause if isinstance(error, StreamError) else type(error).__name__
            _log.warning("stream %r: the relay could not serve it: %s", wanted.stream_id, reason)
        if feed.readers:
            feed.end(for_good=not task.cancelled() and isinstance(error, UsageError | None))

    async def _fill(self, feed: Feed, wanted: _Wanted, started: _Started | None) -> None:
        if started:
            await self._until_stored(started)
        stream = await followed_stream(self._reader, wanted.stream_id, self._rebuilder)
        lists: Any = pull(stream.pipe(to_ui_stream(continues=wanted.continues)), None, whole_lists=True)
        async with contextlib.aclosing(lists):
            async for events in lists:
                feed.add(events)
        await stream.result(check=False)  # raises if the store failed

    async def _until_stored(self, started: _Started) -> None:
        """Until then the store has nothing under its id, or the end of an earlier attempt, or another request."""
        info, delay = started.info, 0.01
        while True:
            over, stored = started.task.done(), await self._reader.find(info.stream_id)
            if reason := conflict(stored, info):
                raise UsageError(f"the store {reason}")
            if stored and info.processed and not stored.info.processed:
                if stored.count or over:
                    raise UsageError("the store holds it without the pipeline's operators applied: choose a new key")
            elif over or (stored and (stored.info.status is None or stored.info.status.whole)):
                return
            await asyncio.wait([started.task], timeout=delay)
            delay = min(2 * delay, 0.25)
