"""Writes one stream to one sink: in order, in batches, and no faster than the sink can take it."""

import asyncio
import logging
import time
from collections.abc import Callable
from enum import Enum, auto
from functools import cached_property
from typing import Any, Protocol

import attrs

from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks.log import Entry
from ssepipe.operators.core.gate import Gate
from ssepipe.operators.core.tasks import start_task
from ssepipe.operators.values.errors import SinkError, StreamError, UsageError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.sinks.base import Batch, Busy, Sink, Stored, is_store
from ssepipe.sinks.writing.calls import Caller, OpenedAnyway

_log = logging.getLogger("ssepipe")
BATCH_ITEMS = 8192
BATCH_BYTES = 4 * 2**20
# What may wait in place of the chunks, by `write` function: one that overrides or wraps it gets them as they are.
SLIMMERS: dict[object, Callable[[list[Any]], list[Any]]] = {}
_BUSY_WAIT = 0.1
_SLOW_WRITE = 5.0  # seconds


def name_of(sink: object) -> str:
    return str(getattr(sink, "name", None) or type(sink).__name__)


def sink_error(sink: object, error: BaseException) -> SinkError:
    # A driver's own message may quote the row that it refused, so only ours and the system's are repeated.
    if isinstance(error, StreamError):
        reason = error.cause
    elif isinstance(error, OSError) and error.strerror:
        reason = error.strerror
    else:
        reason = type(error).__name__
    failure = SinkError(f"the sink {name_of(sink)} failed: {reason}")
    failure.__cause__ = error
    return failure


class Written(Protocol):
    """What a writer needs of its stream."""

    gate: Gate

    @property
    def info(self) -> StreamInfo: ...
    def snapshot(self) -> Result: ...
    def sink_failed(self, error: SinkError) -> None: ...
    def sink_wrote(self, sink: object, lag: float) -> None: ...


class State(Enum):
    UNOPENED = auto()
    OPEN = auto()
    DETACHED = auto()  # open, but it gets no more items and must not record the result, as after a failure
    STUCK = auto()  # detached, and a call to it has not returned
    CLOSED = auto()


class Writer:
    def __init__(self, sink: Any, stream: Written) -> None:
        self.sink = sink
        self.wants: str = getattr(sink, "wants", Sink.wants)
        if self.wants not in ("log", "answer", "wire"):
            raise UsageError(f"the sink {name_of(sink)} wants {self.wants!r}: choose 'log', 'answer' or 'wire'")
        self.linger: float = getattr(sink, "linger", Sink.linger)
        self.is_store = is_store(sink)
        self.state = State.UNOPENED
        self.stored: Stored | None = None  # what the sink held of the stream when it was opened
        self.failure: SinkError | None = None
        self.stream = stream
        self.slim = SLIMMERS.get(getattr(getattr(sink, "write", None), "__func__", None))
        self._items: list[Any] = []
        self._times: list[float] = []
        self._bytes = 0
        self._waiting_since = 0.0  # of the first of the items
        self._offered = 0  # items of the stream so far, including those that the sink had already
        self._due = False
        self._timer: asyncio.TimerHandle | None = None
        self._task: asyncio.Task[None] | None = None
        self._grace = 0.5 if self.wants == "answer" else 5.0 if self.is_store else 2.0  # seconds
        self._abandoned_at: float | None = None

    @cached_property
    def _caller(self) -> Caller:
        return Caller(self.sink)  # not sooner: a stream that never starts releases nothing

    @property
    def is_writing(self) -> bool:
        return self._task is not None and not self._task.done() and self.state is not State.STUCK

    @property
    def caught_up(self) -> bool:
        """Whether the stream has got as far as the sink was when it was opened."""
        return self.stored is None or self._offered >= self.stored.count

    async def open(self, give_up: Callable[[], bool]) -> None:
        busy_since = None
        while self.state is State.UNOPENED and not give_up():
            try:
                self._opened(await self._caller.call("open", self.stream.info))
            except OpenedAnyway as cancelled:
                self._opened(cancelled.args[0])
                raise
            except Busy:
                if busy_since is None:
                    busy_since = time.monotonic()
                    self._say("is locked or busy: waiting")
                await asyncio.sleep(_BUSY_WAIT)
            except Exception as error:
                self.fail(error)
        if busy_since is not None and self.state is State.OPEN:
            self._say(f"was free after {time.monotonic() - busy_since:.1f} s")

    def _say(self, what: str) -> None:
        _log.info("stream %r: the sink %s %s", self.stream.info.stream_id, name_of(self.sink), what)

    def _opened(self, stored: object) -> None:
        self.state, self.stored = State.OPEN, stored if isinstance(stored, Stored) else None
        if self.stored:
            del self._items[: self.stored.count], self._times[: self.stored.count]  # offered meanwhile

    async def read(self, seq: int, limit: int) -> list[Entry]:
        try:
            entries: list[Entry] = await self._caller.call("read", self.stream.info.stream_id, seq, limit)
        except Exception as error:
            raise sink_error(self.sink, error) from error
        return entries

    def put(self, items: list[Any], at: float) -> None:
        items = self.slim(items) if self.slim else items
        already_stored = max(self.stored.count - self._offered, 0) if self.stored else 0
        self._offered += len(items)
        if self.state not in (State.UNOPENED, State.OPEN) or already_stored >= len(items):
            return
        if not self._items:
            self._waiting_since = time.monotonic()
        self._items += items[already_stored:] if already_stored else items
        self._times += [at] * (len(items) - already_stored)
        self._bytes += _size(items)
        full = len(self._items) >= BATCH_ITEMS or self._bytes >= BATCH_BYTES
        if full:
            self.stream.gate.hold(self)
        if full or not self.linger:
            self.flush_now()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(self.linger, self.flush_now)

    def flush_now(self) -> None:
        """Start a write, even if there is nothing to tell but a change of the stream's info."""
        self._due = self.state in (State.UNOPENED, State.OPEN)
        if self.state is State.OPEN and not self.is_writing:
            self._task = start_task(self._write)

    def flush_items(self) -> None:
        if self._items:
            self.flush_now()

    async def drain(self, abandoned: asyncio.Event) -> None:
        """Wait until all is written. Once the stream's consumers have left, a stuck sink must not hold them."""
        self.flush_items()
        if self._task is None or self._task.done():
            return
        left = asyncio.create_task(abandoned.wait())
        try:
            await asyncio.wait([self._task, left], return_when=asyncio.FIRST_COMPLETED)
        finally:
            left.cancel()
        if self._task.done():
            return
        self._abandoned_at = self._abandoned_at or time.monotonic()
        if not (await asyncio.wait([self._task], timeout=self._abandoned_at + self._grace - time.monotonic()))[0]:
            if self.wants != "answer":  # a watcher loses nothing that anyone will ask for
                cause = f"it had not taken the last chunks {self._grace:g} s after the stream was closed"
                self.fail(StreamError(cause))
            self.state = State.STUCK
            self._task.cancel()

    async def close(self, result: Result, *, record: bool) -> None:
        """`record` says whether the sink may note `result` as the stream's."""
        state, self.state = self.state, State.CLOSED
        unwritten = self._items or (self._task and (self._task.cancelled() or not self._task.done()))
        if unwritten or not record or state is not State.OPEN:
            result = attrs.evolve(result, info=attrs.evolve(result.info, status=None))
        self._take()
        try:
            if state not in (State.UNOPENED, State.CLOSED):
                closing = self._caller.call("close", result)
                await (asyncio.wait_for(asyncio.shield(closing), _BUSY_WAIT) if state is State.STUCK else closing)
        except Exception as error:
            if state is State.OPEN:
                self._report(error)

    def release(self) -> None:
        self._caller.release()

    def detach(self) -> None:
        self.state = State.CLOSED if self.state is State.UNOPENED else State.DETACHED
        self._take()

    def fail(self, error: BaseException) -> None:
        if self.state in (State.UNOPENED, State.OPEN):
            self.detach()
            self._report(error)

    def _report(self, error: BaseException) -> None:
        self.failure = sink_error(self.sink, error)
        self.stream.sink_failed(self.failure)

    async def _write(self) -> None:
        while self._due:
            try:
                since = self._waiting_since if self._items else None
                await self._caller.call("write", self._take())
                await self._caller.call("flush")
                if since is not None:
                    self._report_lag(time.monotonic() - since)
            except asyncio.CancelledError as error:
                if self.state is State.OPEN and getattr(self.sink, "queues_writes", False):
                    self._due = True  # the next write tells how this one went
                else:
                    self.fail(error)
            except Exception as error:
                self.fail(error)

    def _report_lag(self, lag: float) -> None:
        self.stream.sink_wrote(self.sink, lag)
        if lag > self.linger + _SLOW_WRITE:
            self._say(f"is {lag:.1f} s behind")

    def _take(self) -> Batch[Any]:
        seq = max(self._offered - len(self._items), self.stored.count if self.stored else 0)
        batch = Batch(self.stream.info, self._items, seq, self._times, self.stream.snapshot)
        self._items, self._times, self._bytes, self._due = [], [], 0, False
        if self._timer:
            self._timer.cancel()
            self._timer = None
        self.stream.gate.release(self)
        return batch


def _size(items: list[Any]) -> int:
    if isinstance(items[0], bytes):
        return sum(map(len, items))
    return sum([len(item.payload) for item in items]) if isinstance(getattr(items[0], "payload", None), bytes) else 0
