"""A writer's connection with the streams that it has locked. It outlasts a restart of the database."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import Protocol, TypeVar

import attrs

from ssepipe.operators.answer.message.values import Message
from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.values.errors import SinkError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.status import Status
from ssepipe.sinks.base import Batch, Entry, Stored
from ssepipe.sinks.stores.connection import (
    Change,
    Connection,
    ConnectionLost,
    Locks,
    RowsRefused,
    Unavailable,
    info_json,
)
from ssepipe.sinks.tables import RESULT_TABLES, RESULTS, Table, chunk_columns, log_entries, result_rows

T = TypeVar("T")
_log = logging.getLogger("ssepipe")
_UNFINISHED = "the stream is still running, or its process died"
_TAKEN_OVER = "another writer took the stream while the connection to the database was lost"
_FIRST_DELAY, _LONGEST_DELAY = 0.05, 1.0  # seconds between attempts to reconnect


class Driver(Protocol):
    """What a session needs of its store."""

    name: str
    outage: float
    commits_atomically: bool

    def connect(self, *, writing: bool) -> Connection:
        """A new connection."""

    def explained(self, error: Exception) -> Exception:
        """The error in our words."""


@attrs.define(eq=False)
class OpenStream:
    """A stream whose lock a session has taken."""

    stream_id: str
    session: "Session"
    info: StreamInfo | None  # as last written
    count: int  # of its chunks, including those in `change`
    resumed: bool  # it had chunks when it was opened
    change: Change | None = None  # what has not been committed yet
    failure: Exception | None = None
    abandoned: bool = False  # its caller has been cancelled

    def add_batch(self, batch: Batch[Chunk]) -> None:
        """Add chunks and info to its next commit."""
        if batch.items and batch.seq != self.count:
            raise SinkError(f"it holds {self.count} chunks of the stream, but was sent number {batch.seq}")
        if batch.stream is not self.info:
            # Should the process die, this is what `results` says, unless an earlier attempt has left more there.
            info = attrs.evolve(batch.stream, error=_UNFINISHED)
            unfinished = Result(status=Status.INCOMPLETE, text="", message=Message("", []), info=info)
            self._replace(batch.stream, unfinished, () if self.resumed else (RESULTS,))
        if batch.items:
            self.change = self.change or Change(self.stream_id)
            added, earlier = chunk_columns(batch), self.change.chunks  # of a write whose caller was cancelled
            self.change.chunks = [[*a, *b] for a, b in zip(earlier, added, strict=True)] if earlier else added
            self.count += len(batch)

    def add_result(self, result: Result) -> None:
        """Add its ending to its next commit. Reading a finished stream again leaves the store as it is."""
        if not result.info.status:
            return
        may_be_recorded = self.session.driver.commits_atomically and self.info and self.info.status
        if not (may_be_recorded and self.info and info_json(self.info) == info_json(result.info)):
            self._replace(result.info, result, RESULT_TABLES).stopped = True

    def _replace(self, info: StreamInfo, result: Result, tables: tuple[Table, ...]) -> Change:
        text, derived = info_json(info), {table: result_rows(table, result) for table in tables}
        self.change = change = self.change or Change(self.stream_id)
        self.info, change.info, change.derived = info, text, derived
        return change


class Session:
    """One thread at a time may use it. An error that it cannot ride out ends it, and fails all of its streams."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.ended = False
        self._streams: dict[str, OpenStream] = {}
        self._connection, self._locks = connect_to_write(driver)

    def open(self, stream_ids: list[str]) -> list[tuple[OpenStream, Stored | None]]:
        """Lock streams, and find what is stored of them. Those that someone else has locked are left out."""

        def lock_and_find() -> tuple[list[str], dict[str, Stored]]:
            locked = list(filter(self._locks.take, stream_ids))
            return locked, self._connection.find_many(locked)

        locked, found = self._run(lock_and_find)
        for stream_id in locked:
            info, count = (stored.info, stored.count) if (stored := found.get(stream_id)) else (None, 0)
            self._streams[stream_id] = OpenStream(stream_id, self, info, count, resumed=count > 0)
        return [(self._streams[stream_id], found.get(stream_id)) for stream_id in locked]

    def read(self, stream: OpenStream, seq: int, limit: int) -> list[Entry]:
        """A page of the stream's log."""
        return log_entries(self._run(lambda: self._connection.chunks(stream.stream_id, seq, limit)))

    def commit(self, streams: list[OpenStream]) -> None:
        """Raises nothing: each stream that lost rows is given the failure."""

        def commit_changes() -> None:
            if changes := [stream.change for stream in streams if stream.change and not stream.failure]:
                self._connection.commit(changes)

        try:
            self._run(commit_changes)
        except RowsRefused as refusal:
            if len(streams) == 1:
                _log.warning("%s: stream %s failed: %s", self.driver.name, streams[0].stream_id, refusal)
                streams[0].failure = refusal
            else:  # one stream's row must not cost the others theirs
                for stream in streams:
                    self.commit([stream])
        except Exception:
            pass  # `_run` has given it to every stream
        for stream in streams:
            stream.change = None

    def release(self, stream: OpenStream) -> None:
        """Raises nothing, since the stream's rows are safe, and a lost connection takes its lock along."""
        if self._streams.pop(stream.stream_id, None):
            with suppress(Exception):
                self._locks.release(stream.stream_id)

    def check(self) -> None:
        """Take the locks again if they went with the connection, before another writer does."""
        if self._streams:
            with suppress(Exception):  # the streams have it
                self._run(lambda: self._connection.check())

    def end(self) -> None:
        """Disconnect."""
        self.ended, self._streams = True, {}
        with suppress(Exception):  # all is committed, or has been reported as lost
            self._connection.close()

    def _run(self, action: Callable[[], T]) -> T:
        deadline = None
        while True:
            try:
                return action()
            except Exception as error:
                failure = self.driver.explained(error)
            if isinstance(failure, RowsRefused):
                raise failure
            if isinstance(failure, ConnectionLost):
                deadline = deadline or time.monotonic() + self.driver.outage
                _log.warning("%s: the connection was lost; reconnecting for %g s", self.driver.name, self.driver.outage)
                if self._reconnect(deadline):
                    continue
            cause = failure if isinstance(failure, SinkError) else type(failure).__name__  # a driver's may quote a row
            _log.warning("%s: %d open streams failed: %s", self.driver.name, len(self._streams), cause)
            for stream in self._streams.values():
                stream.failure = stream.failure or failure
            self.end()
            raise failure

    def _reconnect(self, deadline: float) -> bool:
        delay = _FIRST_DELAY
        while time.monotonic() + delay < deadline:
            if self._streams and all(stream.abandoned for stream in self._streams.values()):
                break
            time.sleep(delay)
            delay = min(delay * 2, _LONGEST_DELAY)
            try:
                self._replace_connection()
            except Exception as error:
                _log.debug("%s: still cannot reconnect (%s)", self.driver.name, type(error).__name__)
            else:
                _log.info("%s: reconnected, with %d open streams", self.driver.name, len(self._streams))
                return True
        return False

    def _replace_connection(self) -> None:
        with suppress(Exception):
            self._connection.close()
        connection, locks = connect_to_write(self.driver)
        with ExitStack() as on_failure:
            on_failure.callback(connection.close)
            connection.take_over_from(self._connection)
            on_failure.pop_all()
        self._connection, self._locks = connection, locks
        for stream in list(self._streams.values()):
            locked = locks.take(stream.stream_id)
            if not (locked and self._carry_on(stream)):
                _log.warning("%s: stream %s failed: %s", self.driver.name, stream.stream_id, _TAKEN_OVER)
                stream.failure = SinkError(_TAKEN_OVER)
                del self._streams[stream.stream_id]
                if locked:
                    locks.release(stream.stream_id)

    def _carry_on(self, stream: OpenStream) -> bool:
        """Whether the log is as this session left it. Chunks that were committed unconfirmed are not sent again."""
        stored = self._connection.find(stream.stream_id)
        held = stored.count if stored else 0
        unconfirmed = list(zip(*stream.change.chunks, strict=True)) if stream.change else []
        first = stream.count - len(unconfirmed)
        if stream.change and unconfirmed and held == stream.count:
            if list(self._connection.chunks(stream.stream_id, first, len(unconfirmed))) != unconfirmed:
                return False
            stream.change.chunks = []
            return True
        return held == first


def connect_to_write(driver: Driver) -> tuple[Connection, Locks]:
    """Raises `Unavailable` if it is worth trying again."""
    try:
        with ExitStack() as on_failure:
            connection = on_failure.enter_context(closing(driver.connect(writing=True)))
            locks = connection.prepare()
            on_failure.pop_all()
    except Exception as error:
        raise driver.explained(error)  # noqa: B904 (`explained` sets the cause)
    return connection, locks


def when_available(attempt: Callable[[], T], name: str, timeout: float) -> T:
    """Try again for `timeout` seconds while `attempt` raises `Unavailable`."""
    deadline, delay = time.monotonic() + timeout, _FIRST_DELAY
    while True:
        try:
            return attempt()
        except Unavailable as error:
            if time.monotonic() + delay > deadline:
                raise
            if delay == _FIRST_DELAY:
                _log.info("%s: waiting up to %g s: %s", name, timeout, error)
        time.sleep(delay)
        delay = min(delay * 2, _LONGEST_DELAY)
