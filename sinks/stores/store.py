"""The sink that every exactly-once store is: one connection for many streams, which commit together."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

import attrs

from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.state.assembler import Assembler
from ssepipe.operators.values.errors import SinkError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.sinks.base import Batch, Busy, Entry, Stored
from ssepipe.sinks.stores.connection import Change, Connection, Locked, Locks, RowsRefused
from ssepipe.sinks.tables import (
    RESULT_TABLES,
    RESULTS,
    Table,
    Type,
    chunk_columns,
    log_entries,
    result_rows,
    storable,
)
from ssepipe.sinks.tables.values import cell
from ssepipe.sinks.writing.shared import SharedSink

TIMEOUT = 10.0
_UNFINISHED = "the stream is still running, or its process died"
_NEW_WAIT_AFTER = 1.0  # seconds without an attempt to connect


@attrs.define(eq=False)
class _OpenStream:
    stream_id: str
    info: StreamInfo | None  # as last written
    count: int
    locks: Locks
    resumed: bool  # it had chunks when it was opened
    committer: ThreadPoolExecutor
    failure: Exception | None = None

    def raise_if_failed(self) -> None:
        if self.failure:
            raise self.failure


class Store(SharedSink, ABC):
    """It connects for its first stream and disconnects after its last, unless it is used in a `with` block."""

    _keeps_sets_whole = True  # a stream that is noted as ended surely has its derived rows

    def __init__(self, name: str, timeout: float) -> None:
        super().__init__(name)
        self.timeout = timeout
        self._connected: tuple[Connection, Locks] | None = None
        self._committer: ThreadPoolExecutor | None = None
        self._open: dict[str, _OpenStream] = {}
        self._pending: dict[str, Change] = {}
        self._first_attempt = self._last_attempt = float("-inf")

    @abstractmethod
    def _connect(self, *, writing: bool) -> Connection:
        """Unless it is for writing, this creates and changes nothing."""

    def _explain(self, error: Exception) -> SinkError | None:
        """A driver's error in our words, since its own may quote a row."""
        return None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A connection of the caller's own, which leaves the store as it is."""
        with self._explaining(), closing(self._connect(writing=False)) as connection:
            if not connection.holds_store():
                raise SinkError("it holds no streams of ssepipe's")
            yield connection

    def streams(self) -> list[StreamInfo]:
        """What it holds, which is nothing until the first stream is written."""
        with suppress(FileNotFoundError), self._explaining(), closing(self._connect(writing=False)) as connection:
            return connection.streams() if connection.holds_store() else []
        return []

    def open(self, stream: StreamInfo) -> Stored | None:
        stream_id = storable(stream.stream_id)
        with self._lock:
            if stream_id in self._open:
                raise Busy
            try:
                if self._connected:
                    try:
                        return self._begin(stream_id)
                    except SinkError:  # the connection may have been lost while it was idle, so a new one is tried
                        pass
                return self._begin(stream_id)
            finally:
                self._finish()

    def _begin(self, stream_id: str) -> Stored | None:
        with self._failing_together():
            connection, locks = self._connected or self._connect_in_time()
            if not locks.take(stream_id):
                raise Busy
            stored = connection.find(stream_id)
        info, count = (stored.info, stored.count) if stored else (None, 0)
        self._committer = self._committer or ThreadPoolExecutor(1, "ssepipe-store")
        self._open[stream_id] = _OpenStream(stream_id, info, count, locks, count > 0, self._committer)
        return stored

    def read(self, stream_id: str, seq: int, limit: int) -> list[Entry]:
        with self._lock:
            stream = self._open[storable(stream_id)]
            stream.raise_if_failed()
            assert self._connected
            with self._failing_together():
                return log_entries(self._connected[0].chunks(stream.stream_id, seq, limit))

    async def write(self, batch: Batch[Chunk]) -> None:
        """The batch is durable when this returns."""
        stream = self._open[storable(batch.stream.stream_id)]
        await self._store(stream, lambda: self._add_batch(stream, batch), self._settle)

    async def close(self, result: Result) -> None:
        stream = self._open[storable(result.stream_id)]
        try:
            await self._store(stream, lambda: self._add_result(stream, result), self._let_go)
        except asyncio.CancelledError:
            self._let_go(stream)  # or its lock would be held for as long as the process lives
            raise

    async def _store(self, stream: _OpenStream, add: Callable[[], None], commit: Callable[[_OpenStream], None]) -> None:
        # Two turns on one thread. The streams that get a turn between them share the commit.
        loop = asyncio.get_running_loop()
        await loop.run_in_executor(stream.committer, self._stage, stream, add)
        await loop.run_in_executor(stream.committer, commit, stream)
        stream.raise_if_failed()

    def _stage(self, stream: _OpenStream, add: Callable[[], None]) -> None:
        with self._lock:
            try:
                if not stream.failure and self._open.get(stream.stream_id) is stream:
                    add()
            except Exception as error:
                stream.failure = error

    def _add_batch(self, stream: _OpenStream, batch: Batch[Chunk]) -> None:
        if batch.items and batch.seq != stream.count:
            raise SinkError(f"it holds {stream.count} chunks of the stream, but was sent number {batch.seq}")
        if batch.stream is not stream.info:
            # Should the process die, this is what `results` says, unless an earlier attempt has left more there.
            unfinished = Assembler(info=attrs.evolve(batch.stream, error=_UNFINISHED)).snapshot()
            self._replace(stream, batch.stream, unfinished, () if stream.resumed else (RESULTS,))
        if batch.items:
            self._change(stream).chunks = chunk_columns(batch)
            stream.count += len(batch)

    def _add_result(self, stream: _OpenStream, result: Result) -> None:
        # Reading a finished stream again leaves the store as it is.
        recorded = self._keeps_sets_whole and stream.info and _as_json(stream.info) == _as_json(result.info)
        if result.info.status and not recorded:
            self._replace(stream, result.info, result, RESULT_TABLES)
            self._change(stream).stopped = True

    def _replace(self, stream: _OpenStream, info: StreamInfo, result: Result, tables: tuple[Table, ...]) -> None:
        text, derived = _as_json(info), {table: result_rows(table, result) for table in tables}
        change = self._change(stream)
        stream.info, change.info, change.derived = info, text, derived

    def _change(self, stream: _OpenStream) -> Change:
        return self._pending.setdefault(stream.stream_id, Change(stream.stream_id))

    def _settle(self, stream: _OpenStream) -> None:
        with self._lock:
            self._commit_if_waiting(stream)

    def _commit_if_waiting(self, stream: _OpenStream) -> None:
        if stream.stream_id in self._pending:
            changes, self._pending = list(self._pending.values()), {}
            self._commit(changes)

    def _commit(self, changes: list[Change]) -> None:
        """Raises nothing: each stream that lost rows is given the failure."""
        if self._connected is None:
            return  # every open stream has failed with the connection
        try:
            with self._failing_together():
                self._connected[0].commit(changes)
        except RowsRefused as refusal:
            if len(changes) == 1:
                self._open[changes[0].stream_id].failure = refusal
            else:  # one stream's row must not cost the others theirs
                for change in changes:
                    self._commit([change])
        except Exception:
            return  # `_failing_together` has given it to every open stream

    def _let_go(self, stream: _OpenStream) -> None:
        with self._lock:
            if self._open.get(stream.stream_id) is not stream:
                return
            self._commit_if_waiting(stream)
            del self._open[stream.stream_id]
            if self._connected and self._connected[1] is stream.locks:
                with suppress(Exception), self._failing_together():  # its rows are safe, and the lock goes either way
                    stream.locks.release(stream.stream_id)
            self._finish()

    def _connect_in_time(self) -> tuple[Connection, Locks]:
        """While the store is locked, all streams wait for one and the same `timeout`."""
        if time.monotonic() - self._last_attempt > _NEW_WAIT_AFTER:
            self._first_attempt = time.monotonic()
        try:
            with self._explaining(), ExitStack() as on_failure:
                connection = on_failure.enter_context(closing(self._connect(writing=True)))
                self._connected = connection, connection.prepare()
                on_failure.pop_all()
        except Locked:
            self._last_attempt = time.monotonic()
            if self._last_attempt - self._first_attempt < self.timeout:
                raise Busy from None
            raise
        self._last_attempt = float("-inf")
        return self._connected

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if explained := self._explain(error):
                raise explained from error
            raise

    @contextmanager
    def _failing_together(self) -> Iterator[None]:
        """After an error the locks may be gone, so no open stream may write on. The next one connects anew."""
        try:
            with self._explaining():
                yield
        except (Busy, RowsRefused):
            raise
        except Exception as error:
            for stream in self._open.values():
                stream.failure = stream.failure or error
            self._pending = {}
            self._disconnect()
            raise

    def _finish(self) -> None:
        if not self._open and not self._users:
            self._disconnect()
            if self._committer:
                self._committer.shutdown(wait=False)
                self._committer = None

    def _disconnect(self) -> None:
        connected, self._connected = self._connected, None
        if connected:
            with suppress(Exception):  # all is committed, or has been reported as lost
                connected[0].close()


def _as_json(info: StreamInfo) -> str:
    text: str = cell(Type.JSON, info.to_dict())
    return text
