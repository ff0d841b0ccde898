"""The sink that every exactly-once store is: one connection for many streams, which commit together."""

import asyncio
import logging
import threading
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress

import attrs

from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.values.errors import SinkError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.sinks.base import Batch, Busy, Entry, Stored
from ssepipe.sinks.stores.connection import Connection, Locks, NoStore, Unavailable
from ssepipe.sinks.stores.session import OpenStream, Session, connect_to_write, when_available
from ssepipe.sinks.tables import storable
from ssepipe.sinks.tables.chunk_rows import logged
from ssepipe.sinks.writing.calls import CANCELLED_CLOSE_WAIT
from ssepipe.sinks.writing.shared import SharedSink
from ssepipe.sinks.writing.writer import SLIMMERS

_log = logging.getLogger("ssepipe")
TIMEOUT = 10.0
_NEW_WAIT_AFTER = 1.0  # seconds without an attempt to connect
_CHECK_EVERY = 0.5  # seconds, while nothing is written
_GATHER_PER_STREAM, _LONGEST_GATHER = 0.0002, 0.05  # seconds for which a commit waits for the jobs of other streams
_Outcome = Stored | Exception | None


@attrs.define(eq=False)
class _Job:
    """A call of one stream's, for the store's thread."""

    stream_id: str
    stream: OpenStream | None = None  # None until it has been opened
    add: Callable[[], None] | None = None  # to the next commit
    closes: bool = False
    waiter: asyncio.Future[Stored | None] | None = None  # cancelling it leaves the job queued
    is_done: bool = False
    then: "_Job | None" = None  # is queued, with this one's stream, when this one is done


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
        self._queueing = threading.Condition()  # guards the jobs and the next two, and is never held for long
        self._jobs: list[_Job] = []
        self._has_thread = self._is_urgent = False
        self._overdue: _Job | None = None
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

    async def open(self, stream: StreamInfo) -> Stored | None:
        """Lock the stream, and say what is stored of it."""
        job = _Job(storable(stream.stream_id))
        try:
            return await self._call(job)
        except asyncio.CancelledError:
            with self._queueing:
                job.then = _Job(job.stream_id, closes=True)
                if job.is_done:
                    self._follow_up(job)
            self._wait_briefly(job.then)
            raise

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
        job = _Job(stream.stream_id, stream, add, closes)
        try:
            await self._call(job)
        except asyncio.CancelledError:
            stream.abandoned = True
            if closes:
                self._wait_briefly(job)
            raise

    def _wait_briefly(self, closing: _Job) -> None:
        """A cancelled caller cannot await, and its program may be about to exit with the stream unrecorded."""
        with self._queueing:
            self._is_urgent = True
            self._queueing.notify_all()
            if self._overdue is None or self._overdue.is_done:  # else the store is stuck, and each would wait again
                in_time = self._queueing.wait_for(lambda: closing.is_done, CANCELLED_CLOSE_WAIT)
                self._overdue = None if in_time else closing

    def _call(self, job: _Job) -> asyncio.Future[Stored | None]:
        job.waiter = waiter = asyncio.get_running_loop().create_future()
        self._enqueue(job)
        return waiter

    def _enqueue(self, job: _Job) -> None:
        with self._queueing:
            if not self._has_thread:
                threading.Thread(target=self._work, name="ssepipe-store", daemon=True).start()
                self._has_thread = True
            self._jobs.append(job)
            if len(self._jobs) == 1 or self._has_gathered():
                self._queueing.notify_all()

    def _follow_up(self, job: _Job) -> None:
        if job.then:
            job.then.stream = job.stream
            self._enqueue(job.then)

    def _has_gathered(self) -> bool:
        return self._is_urgent or len(self._jobs) >= len(self._open)

    def _work(self) -> None:
        while (jobs := self._next_jobs()) is not None:
            with self._lock:
                if self._session and not jobs:
                    self._session.check()
                self._commit([(job, job.stream) for job in jobs if job.stream])
                outcomes = self._open_all([job for job in jobs if not (job.stream or job.closes)])
                self._finish()
            self._mark_done(jobs)
            _answer(jobs, outcomes)
            jobs.clear()  # they hold whole answers

    def _mark_done(self, jobs: list[_Job]) -> None:
        with self._queueing:
            for job in jobs:
                job.is_done = True
                self._follow_up(job)
            self._queueing.notify_all()

    def _next_jobs(self) -> list[_Job] | None:
        """Those that share a commit. None ends the thread."""
        with self._queueing:
            if not (self._jobs or self._open):
                self._has_thread = False
                return None
            if self._queueing.wait_for(lambda: self._jobs, _CHECK_EVERY if self.outage else None):
                self._queueing.wait_for(self._has_gathered, min(len(self._open) * _GATHER_PER_STREAM, _LONGEST_GATHER))
            jobs, self._jobs, self._is_urgent = self._jobs, [], False
            return jobs

    def _commit(self, jobs: list[tuple[_Job, OpenStream]]) -> None:
        for job, stream in jobs:
            try:
                if job.add and not stream.failure:
                    job.add()
            except Exception as error:
                stream.failure = error
        # Streams of an earlier session have all failed with it.
        if streams := [stream for stream in dict.fromkeys(stream for _, stream in jobs) if not stream.failure]:
            streams[0].session.commit(streams)
        for job, stream in jobs:
            if job.closes:
                stream.session.release(stream)
                self._open.pop(stream.stream_id, None)

    def _open_all(self, jobs: list[_Job]) -> dict[_Job, _Outcome]:
        outcomes: dict[_Job, _Outcome] = {job: Busy() for job in jobs}
        if not (wanted := {job.stream_id: job for job in reversed(jobs) if job.stream_id not in self._open}):
            return outcomes
        try:
            if self._session is None or self._session.ended:
                self._session = self._start_session()
            for stream, stored in self._session.open(list(reversed(wanted))):
                job = wanted[stream.stream_id]
                job.stream = self._open[stream.stream_id] = stream
                outcomes[job] = stored
        except Exception as error:
            return dict.fromkeys(jobs, error)
        return outcomes

    def _finish(self) -> None:
        if self._session and not (self._open or self._users):
            self._session.end()
            self._session = None


SLIMMERS[Store.write] = logged


def _answer(jobs: list[_Job], opened: Mapping[_Job, _Outcome]) -> None:
    """With one call for each event loop, since every call wakes that loop's thread."""
    by_loop: defaultdict[asyncio.AbstractEventLoop, dict[asyncio.Future[Stored | None], _Outcome]] = defaultdict(dict)
    for job in jobs:
        if job.waiter:
            by_loop[job.waiter.get_loop()][job.waiter] = opened.get(job, job.stream.failure if job.stream else None)
    for loop, outcomes in by_loop.items():
        with suppress(RuntimeError):  # it has been closed
            loop.call_soon_threadsafe(_wake, outcomes)


def _wake(outcomes: Mapping[asyncio.Future[Stored | None], _Outcome]) -> None:
    for waiter, outcome in outcomes.items():
        if not waiter.done():
            waiter.set_exception(outcome) if isinstance(outcome, Exception) else waiter.set_result(outcome)
