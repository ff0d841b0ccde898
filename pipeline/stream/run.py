"""The one run of a `Stream`: opens the sinks, starts the operators, and sees everything closed."""

import asyncio
import contextlib
import sys
import time
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import attrs
from reactivex import Observable
from reactivex.scheduler.eventloop import AsyncIOScheduler

from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.chunks.log import Entry, entries
from ssepipe.operators.core.context import Flow
from ssepipe.operators.core.gate import Gate
from ssepipe.operators.core.notices import Ended, Notice, Reconnecting, Requesting, Responded
from ssepipe.operators.core.stage import Tap, connect, lift
from ssepipe.operators.state.assembler import Assembler, attach
from ssepipe.operators.values.errors import KEY_REFUSED, Incomplete, SinkError, StreamError, Unreachable, UsageError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.status import Outcome, Status
from ssepipe.sinks.writing.writer import Delivery, name_of
from ssepipe.stream.resume import furthest_store, history
from ssepipe.stream.spec import Recipe

_payload = attrgetter("payload")


class Run:
    def __init__(
        self, recipe: Recipe, deliver: Callable[[list[Chunk]], None], notify: Callable[[Notice], None]
    ) -> None:
        self.gate = Gate()
        self.assembler = Assembler(recipe.dialect, recipe.info)
        self.deliveries: list[Delivery] = []
        self.begun = False  # the sinks are open, and what they hold has been looked at
        self.has_chunks = self.concluded = False
        self._recipe, self._deliver, self._notify = recipe, deliver, notify
        self._wanting: dict[str, list[Delivery]] = {"log": [], "answer": [], "wire": []}
        self._opening_late: list[asyncio.Task[None]] = []
        self._stopping = asyncio.Event()
        self._abandoned = asyncio.Event()
        self._stop_reason: StreamError | None = None
        self._error: Exception | None = None
        self._sink_error: SinkError | None = None
        self._log: list[Entry] | None = None
        self._prepared = False
        self._requests_in_doubt = 0  # those that the service may have taken

    def add_sink(self, sink: object) -> None:
        delivery = Delivery(
            sink, self.gate, lambda: self.assembler.info, lambda: self.assembler.snapshot(), self._sink_failed
        )
        self.deliveries.append(delivery)
        self._wanting[delivery.wants].append(delivery)
        if self.begun:
            self._opening_late.append(asyncio.create_task(self._open_late(delivery)))

    async def _open_late(self, delivery: Delivery) -> None:
        """For a sink that comes after the request, but before the first chunk."""
        await delivery.open(give_up=lambda: self._stop_reason is not None)
        if delivery.stored and not self._recipe.durable:
            delivery.fail(UsageError("it holds an earlier answer under this key, and was added too late to resume it"))
        delivery.hurry()

    def keep_log(self) -> None:
        if self._log is None:
            self._log = []

    def stop(self, reason: StreamError | None = None) -> None:
        self._stop_reason = self._stop_reason or reason or Incomplete("the stream was closed before its end")
        self._stopping.set()
        if reason is None:
            self._abandoned.set()

    async def run(self) -> tuple[Result, StreamError | None]:
        self._change_info(started_at=self._recipe.info.started_at or time.time())
        try:
            await self._read(await self._prepare())
        except Exception as error:
            self._error = error
        except asyncio.CancelledError:  # the loop is shutting down, and the sinks must still be closed
            self.stop()
            self._error = self._stop_reason
        return await self._conclude()

    async def _prepare(self) -> tuple[StreamInfo, Observable[bytes]] | None:
        """Open the sinks and store the intent. Returns what a store holds of an earlier run."""
        if self._wanting["wire"] and not self._recipe.dialect:
            raise UsageError("a recorder needs a client's stream, since it taps each connection")
        await self._open_sinks()
        leader = await furthest_store(self.deliveries, self._recipe.info)
        earlier = None
        if leader and leader.stored and leader.stored.is_history:
            stored = leader.stored.info
            earlier = stored, history(leader.stored, leader.read)
            labels = self._recipe.info.labels or stored.labels
            info = attrs.evolve(stored, labels=labels, status=None, error=None, error_code=None)
            self.assembler = Assembler(self._recipe.dialect, info)
            self.assembler.ids_before_asking = self._recipe.info.ids
            self._requests_in_doubt = 1
        for delivery in self.deliveries:
            if delivery.is_store and not (earlier and delivery.stored):
                delivery.hurry()
                await delivery.drain(self._abandoned)
        self._raise_if_stopped()
        self._prepared = True
        return earlier

    async def _open_sinks(self) -> None:
        # Stores lock the stream. Taking them in one order keeps two processes from waiting for each other.
        stores = sorted((d for d in self.deliveries if d.is_store), key=lambda d: name_of(d.sink))
        for delivery in stores:
            await delivery.open(give_up=self._stopping.is_set)
        info = self.assembler.info
        if info.after is not None and not info.taken and not any(d.stored and d.stored.count for d in stores):
            # A log without its beginning gets a name of its own, or it would block the whole one for good.
            for delivery in stores:
                await delivery.close(self.assembler.snapshot(), record=False)
            # Its receipt is the whole run's, which makes that run its parent.
            name = f"{info.stream_id}?after={info.after}"
            self._change_info(stream_id=name, parent_id=info.parent_id or info.stream_id)
        for delivery in self.deliveries:  # the list may grow meanwhile
            await delivery.open(give_up=self._stopping.is_set)
        self.begun = True
        self._raise_if_stopped()

    def _raise_if_stopped(self) -> None:
        if reason := self._sink_error or self._stop_reason:
            raise reason

    async def _read(self, earlier: tuple[StreamInfo, Observable[bytes]] | None) -> None:
        recipe, info = self._recipe, self.assembler.info
        position = recipe.position(info)
        position.result_only = lambda: self.gate.patient and not self.deliveries and self._log is None
        see_bytes: Any = lift(lambda: Tap(self._see_bytes)) if self._wanting["wire"] else lambda source: source
        log_tap: Tap[Chunk] = Tap(self._see_log)
        flow = Flow(AsyncIOScheduler(asyncio.get_running_loop()), self.gate)
        flow.notify = self._hear
        see_log = lift(lambda: log_tap)
        connect(recipe.answer(see_log(recipe.log(position, earlier, see_bytes)), info), self, flow)
        try:
            await _wait_interruptibly(self._stopping)
        except asyncio.CancelledError:
            self.stop()
        # Stopping goes through the operators, so that they release the text that they hold back.
        if self._stop_reason and not position.ending.settled:
            log_tap.on_error(self._stop_reason)
        log_tap.on_completed()
        if flow.tasks:
            await asyncio.wait(flow.tasks)

    def _see_bytes(self, reads: list[bytes]) -> None:
        for delivery in self._wanting["wire"]:
            delivery.put(reads, sum(map(len, reads)), self.assembler.now)

    def _see_log(self, chunks: list[Chunk]) -> None:
        self.has_chunks = True
        self.assembler.tick()
        if self._wanting["log"]:
            if not isinstance(chunks[0], Chunk):
                raise UsageError(f"only a function can be given a {type(chunks[0]).__name__}: other sinks need chunks")
            self._offer("log", chunks)
        if self._log is not None:
            self._log += entries(chunks, len(self._log), [self.assembler.now] * len(chunks))

    def _offer(self, want: str, chunks: list[Chunk]) -> None:
        size = sum(map(len, map(_payload, chunks))) if isinstance(chunks[0], Chunk) else 0
        for delivery in self._wanting[want]:
            delivery.put(chunks, size, self.assembler.now)

    def on_next(self, chunks: list[Chunk]) -> None:
        try:
            if self._recipe.dialect or isinstance(chunks[0], Chunk):
                self.assembler.feed(chunks)
            else:  # a pipeline of the user's own, of other items, is whole if it completes
                self.assembler.hear(Ended(Outcome(Status.COMPLETED)))
        except Exception as error:  # a stock Rx source would only log it, and never end
            self.on_error(error)
            return
        if self._wanting["answer"]:
            self._offer("answer", chunks)
        self._deliver(chunks)

    def on_error(self, error: Exception) -> None:
        self._error = self._error or error
        self._stopping.set()

    def on_completed(self) -> None:
        self._stopping.set()

    def _hear(self, notice: Notice) -> None:
        self.assembler.hear(notice)
        if isinstance(notice, Requesting):
            self._requests_in_doubt += 1
        elif isinstance(notice, Reconnecting):
            self._requests_in_doubt -= _surely_not_taken(notice.cause)
        elif isinstance(notice, Responded):
            self._record(notice)
        if isinstance(notice, Responded | Reconnecting):
            for delivery in self.deliveries:
                # A store must have the thread id at once, and a live view shows reconnects.
                if not delivery.linger or (delivery.is_store and isinstance(notice, Responded)):
                    delivery.hurry()
        self._notify(notice)

    def _record(self, notice: Responded) -> None:
        names = self._recipe.dialect.id_headers.values() if self._recipe.dialect else ()
        for delivery in self._wanting["wire"]:
            ids_only = {name: notice.headers[name] for name in names if name in notice.headers}
            delivery.put([attrs.evolve(notice, headers=ids_only)], 0, self.assembler.now)

    def _sink_failed(self, error: SinkError) -> None:
        self._sink_error = self._sink_error or error
        # An answer that cannot be fetched again is read to its end, so that the error carries all of it.
        if not self.begun or self._recipe.durable:
            self.stop(error)

    async def _conclude(self) -> tuple[Result, StreamError | None]:
        asks = self._recipe.retry is not None  # else it only retells a stream
        if asks and self.assembler.info.taken is None and self._requests_in_doubt <= _surely_not_taken(self._error):
            self._change_info(taken=False)
        self.concluded = True
        result, failure = self.assembler.conclude(self._error, self._recipe.secrets, self._log)
        if self.deliveries:
            await asyncio.gather(*self._opening_late)
            await asyncio.gather(*(self._close(delivery, result) for delivery in self.deliveries))
        if self._sink_error:
            attach(self._sink_error, result)
        return result, self._sink_error or failure

    async def _close(self, delivery: Delivery, result: Result) -> None:
        try:
            await delivery.drain(self._abandoned)
            await delivery.close(result, record=self._should_record(delivery))
        finally:
            delivery.release()

    def _should_record(self, delivery: Delivery) -> bool:
        """A result that knows less than a store must not replace what the store has."""
        if self._prepared:
            return delivery.caught_up
        return delivery.stored is None and not isinstance(self._error, UsageError)

    def _change_info(self, **changes: Any) -> None:
        self.assembler.info = attrs.evolve(self.assembler.info, **changes)


def _surely_not_taken(error: Exception | None) -> bool:
    return isinstance(error, Unreachable) or getattr(error, "http_status", None) in (*KEY_REFUSED, 429)


async def _wait_interruptibly(event: asyncio.Event) -> None:
    # A Jupyter kernel notices an interrupt only when its loop wakes, which a silent stream never makes it do.
    while "ipykernel" in sys.modules and not event.is_set():
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0.25):
                await event.wait()
    await event.wait()
