"""Carries one stream to one sink: in order, in batches, and no faster than the sink can take it."""

import asyncio
from collections.abc import Callable
from typing import Any

import attrs

from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks.log import Entry
from ssepipe.operators.core.gate import Gate
from ssepipe.operators.values.errors import SinkError, StreamError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.sinks.base import Batch, Busy, Sink, Stored, is_store
from ssepipe.sinks.writing.calls import Caller, OpenedAnyway

BATCH_ITEMS = 8192
BATCH_BYTES = 4 * 2**20
_BUSY_WAIT = 0.1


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


class Delivery:
    def __init__(
        self,
        sink: object,
        gate: Gate,
        info: Callable[[], StreamInfo],
        snapshot: Callable[[], Result],
        on_failure: Callable[[SinkError], None],
    ) -> None:
        self.sink = sink
        self.wants: str = getattr(sink, "wants", Sink.wants)
        self.linger: float = getattr(sink, "linger", Sink.linger)
        self.is_store = is_store(sink)
        self.stored: Stored | None = None
        self.failed = False
        self._gate, self._info, self._snapshot, self._on_failure = gate, info, snapshot, on_failure
        self._caller = Caller(sink)
        self._items: list[Any] = []
        self._times: list[float] = []
        self._bytes = 0
        self._offered = 0  # items of the stream so far, including those that the sink had already
        self._due = False
        self._timer: asyncio.TimerHandle | None = None
        self._writer: asyncio.Task[None] | None = None
        self._opened = self._stuck = False
        self._grace = 0.5 if self.wants == "answer" else 5.0 if self.is_store else 2.0  # seconds

    @property
    def caught_up(self) -> bool:
        """Whether the stream has got as far as the sink was when it was opened."""
        return self.stored is None or self._offered >= self.stored.count

    async def open(self, give_up: Callable[[], bool]) -> None:
        while not (self._opened or self.failed or give_up()):
            try:
                self._begin(await self._caller.call("open", self._info()))
            except OpenedAnyway as cancelled:
                self._begin(cancelled.args[0])
                raise
            except Busy:
                await asyncio.sleep(_BUSY_WAIT)
            except Exception as error:
                self.fail(error)

    def _begin(self, stored: object) -> None:
        self._opened = True
        if isinstance(stored, Stored):
            self.stored = stored
            del self._items[: stored.count], self._times[: stored.count]  # offered while a late sink was opening

    async def read(self, seq: int, limit: int) -> list[Entry]:
        try:
            entries: list[Entry] = await self._caller.call("read", self._info().stream_id, seq, limit)
        except Exception as error:
            raise sink_error(self.sink, error) from error
        return entries

    def put(self, items: list[Any], size: int, at: float) -> None:
        already_stored = max(self.stored.count - self._offered, 0) if self.stored else 0
        self._offered += len(items)
        if self.failed or already_stored >= len(items):
            return
        self._items += items[already_stored:] if already_stored else items
        self._times += [at] * (len(items) - already_stored)
        self._bytes += size
        full = len(self._items) >= BATCH_ITEMS or self._bytes >= BATCH_BYTES
        if full:
            self._gate.hold(self)
        if full or not self.linger:
            self.hurry()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(self.linger, self.hurry)

    def hurry(self) -> None:
        """Write now, even if there is nothing to tell but a change of the stream's info."""
        self._due = True
        if self._opened and not self.failed and (self._writer is None or self._writer.done()):
            self._writer = asyncio.create_task(self._write())

    async def drain(self, abandoned: asyncio.Event) -> None:
        """Wait until all is written. Once the stream's consumers have left, a stuck sink must not hold them."""
        if self._items:
            self.hurry()
        if self._writer is None or self._writer.done():
            return
        left = asyncio.create_task(abandoned.wait())
        try:
            await asyncio.wait([self._writer, left], return_when=asyncio.FIRST_COMPLETED)
        finally:
            left.cancel()
        if not (await asyncio.wait([self._writer], timeout=self._grace))[0]:
            self._stuck = True
            self.failed |= self.wants == "answer"  # quietly: a watcher loses nothing that anyone will ask for
            self.fail(StreamError(f"it had not taken the last chunks {self._grace:g} s after the stream was closed"))
            self._writer.cancel()

    async def close(self, result: Result, *, record: bool) -> None:
        if self.failed or not record:
            result = attrs.evolve(result, info=attrs.evolve(result.info, status=None))
        opened, self._opened = self._opened, False
        try:
            if opened:
                closing = self._caller.call("close", result)
                await (asyncio.wait_for(asyncio.shield(closing), _BUSY_WAIT) if self._stuck else closing)
        except Exception as error:
            self.fail(error)

    def release(self) -> None:
        self._take()
        self._caller.release()

    async def _write(self) -> None:
        try:
            while self._due:
                await self._caller.call("write", self._take())
                await self._caller.call("flush")
        except (Exception, asyncio.CancelledError) as error:  # either way a batch is lost
            self.fail(error)

    def _take(self) -> Batch[Any]:
        seq = max(self._offered - len(self._items), self.stored.count if self.stored else 0)
        batch = Batch(self._info(), self._items, seq, self._times, self._snapshot)
        self._items, self._times, self._bytes, self._due = [], [], 0, False
        if self._timer:
            self._timer.cancel()
            self._timer = None
        self._gate.release(self)
        return batch

    def fail(self, error: BaseException) -> None:
        if not self.failed:
            self.failed = True
            self._on_failure(sink_error(self.sink, error))
            self._take()
