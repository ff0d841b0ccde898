"""The sink that every exactly-once store is: one connection for many streams, which commit together."""

import asyncio
import concurrent.futures
import logging
import queue
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import NamedTuple

from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.values.errors import SinkError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.sinks.base import Batch, Busy, Entry, Stored
from ssepipe.sinks.stores.connection import Connection, Locks, NoStore, Unavailable
from ssepipe.sinks.stores.session import OpenStream, Session, connect_to_write, when_available
from ssepipe.sinks.tables import storable
from ssepipe.sinks.writing.shared import SharedSink

_log = logging.getLogger("ssepipe")
TIMEOUT = 10.0
_NEW_WAIT_AFTER = 1.0  # seconds without an attempt to connect
_CHECK_EVERY = 0.5  # seconds, while nothing is written
_CANCELLED_CLOSE_WAIT = 1.0  # seconds


class _Job(NamedTuple):
    stream: OpenStream
    add: Callable[[], None]
    closes: bool
    done: concurrent.futures.Future[None]


class Store(SharedSink, ABC):
    """It connects for its first stream and disconnects after its last, unless it is used in a `with` block."""

    commits_atomically = True  # a stream that is noted as ended surely has its derived rows
    queues_writes = True  # a write goes through even if its caller is cancelled
    excludes_others = False  # a reader's connection keeps writers out
    outage = 0.0  # seconds for which a lost connection is tried again

    def __init__(self, name: str, timeout: float) -> None:
        super().__init__(name)
        self.timeout = timeout

    def _reset(self) -> None:
        super()._reset()
        self._session: Session | None = None
        self._jobs: queue.SimpleQueue[_Job | None] | None = None  # of the thread that commits
        self._open: dict[str, OpenStream] = {}
        self._first_attempt = self._last_attempt = float("-inf")

    @abstractmethod
    def connect(self, *, writing: bool) -> Connection:
        """A new connection. Unless it is for writing, this creates and changes nothing."""

    def explained(self, error: Exception) -> Exception:
        """A driver's error in our words, since its own may quote a row. Any other error as it is."""
        if (explanation := self._explain(error)) is None:
            return error
        explanation.__cause__ = error
        return explanation

    def _explain(self, error: Exception) -> SinkError | None:
        return None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    @contextmanager
    def reading(self, *, may_be_empty: bool = False) -> Iterator[Connection]:
        """A connection of the caller's own, which leaves the store as it is. Raises `NoStore` if there is none."""
        connection = when_available(lambda: self.connect_to_read(may_be_empty=may_be_empty), self.name, self.timeout)
        with self.explaining(), closing(connection):
            yield connection

    def streams(self) -> list[StreamInfo]:
        """What it holds, which is nothing until the first stream is written."""
        with suppress(NoStore), self.reading() as connection:
            return connection.streams()
        return []

    def connect_to_read(self, *, may_be_empty: bool = False) -> Connection:
        """One attempt at what `reading` gives. The caller closes it."""
        with self.explaining(), ExitStack() as on_failure:
            connection = on_failure.enter_context(closing(self.connect(writing=False)))
            if not (connection.holds_store() or may_be_empty):
                raise NoStore("it holds no streams of ssepipe's")
            on_failure.pop_all()
        return connection

    @contextmanager
    def writing(self) -> Iterator[tuple[Connection, Locks]]:
        """A connection of the caller's own, for work on whole streams. It creates or migrates the store."""
        connection, locks = when_available(lambda: connect_to_write(self), self.name, self.timeout)
        with self.explaining(), closing(connection):
            yield connection, locks

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Raise any error as `explained` words it."""
        try:
            yield
        except Exception as error:
            raise self.explained(error)  # noqa: B904 (`explained` sets the cause)

    def open(self, stream: StreamInfo) -> Stored | None:
        """Lock the stream, and say what is stored of it."""
        stream_id = storable(stream.stream_id)
        with self._lock:
            if stream_id in self._open:
                raise Busy
            try:
                if self._session is None or self._session.ended:
                    self._session = self._start_session()
                self._open[stream_id], stored = self._session.open(stream_id)
            finally:
                self._finish()
            if self._jobs is None:
                self._jobs = queue.SimpleQueue()
                threading.Thread(target=self._work, args=[self._jobs], name="ssepipe-store", daemon=True).start()
        return stored

    def _start_session(self) -> Session:
        """While the store is unavailable, all streams wait for one and the same `timeout`."""
        if is_first := time.monotonic() - self._last_attempt > _NEW_WAIT_AFTER:
            self._first_attempt = time.monotonic()
        try:
            session = Session(self)
        except Unavailable as error:
            self._last_attempt = time.monotonic()
            if self._last_attempt - self._first_attempt >= self.timeout:
                raise
            if is_first:
                _log.info("%s: waiting up to %g s: %s", self.name, self.timeout, error)
            raise Busy from None
        self._last_attempt = float("-inf")
        return session

    def read(self, stream_id: str, seq: int, limit: int) -> list[Entry]:
        """A page of an open stream's log."""
        with self._lock:
            stream = self._open[storable(stream_id)]
            if stream.failure:
                raise stream.failure
            return stream.session.read(stream, seq, limit)

    async def write(self, batch: Batch[Chunk]) -> None:
        """The batch is durable when this returns."""
        stream = self._open[storable(batch.stream.stream_id)]
        await self._submit(stream, lambda: stream.add_batch(batch), closes=False)

    async def close(self, result: Result) -> None:
        """Write the stream's derived rows, and release its lock."""
        stream = self._open[storable(result.stream_id)]
        await self._submit(stream, lambda: stream.add_result(result), closes=True)

    async def _submit(self, stream: OpenStream, add: Callable[[], None], *, closes: bool) -> None:
        job = _Job(stream, add, closes, concurrent.futures.Future())
        job.done.set_running_or_notify_cancel()  # so that it is done even if its caller is cancelled
        assert self._jobs
        self._jobs.put(job)
        try:
            await asyncio.wrap_future(job.done)
        except asyncio.CancelledError:
            stream.abandoned = True
            if closes:  # the program may be about to exit
                concurrent.futures.wait([job.done], _CANCELLED_CLOSE_WAIT)
            raise
        if stream.failure:
            raise stream.failure

    def _work(self, jobs: "queue.SimpleQueue[_Job | None]") -> None:
        """The jobs that arrive during one commit share the next."""
        while True:
            try:
                first = jobs.get(timeout=_CHECK_EVERY if self.outage else None)
            except queue.Empty:
                with self._lock:
                    if self._session:
                        self._session.check()
                continue
            if first is None:
                return
            with self._lock:
                ready = [first, *filter(None, (jobs.get() for _ in range(jobs.qsize())))]
                self._do(ready)
            for job in ready:
                with suppress(RuntimeError):  # its event loop has been closed
                    job.done.set_result(None)
            del first, ready, job  # they hold whole answers

    def _do(self, jobs: list[_Job]) -> None:
        for job in jobs:
            try:
                if not job.stream.failure:
                    job.add()
            except Exception as error:
                job.stream.failure = error
        # Streams of an earlier session have all failed with it.
        if streams := [stream for stream in dict.fromkeys(job.stream for job in jobs) if not stream.failure]:
            streams[0].session.commit(streams)
        for stream in (job.stream for job in jobs if job.closes):
            stream.session.release(stream)
            self._open.pop(stream.stream_id, None)
        self._finish()

    def _finish(self) -> None:
        if self._open or self._users:
            return
        if self._session:
            self._session.end()
        if self._jobs:
            self._jobs.put(None)
        self._session = self._jobs = None
