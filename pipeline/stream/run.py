"""The one run of a stream: opens the sinks, starts the operators, and sees everything closed."""

import asyncio
import contextlib
import logging
import sys
import time
from collections.abc import Awaitable, Callable
from enum import IntEnum, auto
from typing import Any, Protocol

import attrs
from reactivex.scheduler.eventloop import AsyncIOScheduler

from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks import Chunk, Origin, TextDelta
from ssepipe.operators.core import notices
from ssepipe.operators.core.context import Context
from ssepipe.operators.core.gate import Gate
from ssepipe.operators.core.notices import Internal, Notice, Reconnecting, Responded
from ssepipe.operators.core.stage import Receiver, Stage, Tap, connect, lift
from ssepipe.operators.core.tasks import finish
from ssepipe.operators.dedupe_by_cursor import Deduper
from ssepipe.operators.protocol import registry
from ssepipe.operators.protocol.dialect import Dialect
from ssepipe.operators.state.assembler import Assembler
from ssepipe.operators.state.failures import attach
from ssepipe.operators.state.progress import Progress
from ssepipe.operators.state.request_state import RequestEvent
from ssepipe.operators.values.errors import Incomplete, SinkError, StreamError, UsageError, printable
from ssepipe.operators.values.info import StreamInfo
from ssepipe.sinks.writing.writer import Writer
from ssepipe.stream.history import History, dialect_of_log
from ssepipe.stream.resume import furthest_history
from ssepipe.stream.sink_group import SinkGroup
from ssepipe.stream.spec import Live, Piped, Restored, StreamSpec

_log = logging.getLogger("ssepipe")


class Phase(IntEnum):
    """A run goes through these in order, though it may skip some."""

    NEW = auto()
    OPENING = auto()  # the sinks, which may hold a history to resume from
    READING = auto()
    CLOSING = auto()
    DONE = auto()


class Audience(Protocol):
    def hear(self, notice: Notice) -> None: ...
    def drop(self, receiver: Receiver[Chunk], error: Exception) -> None: ...


class Run:
    __slots__ = (
        "_error", "_has_read", "_has_text", "_result", "_sink_error", "_stop_cause", "_stopping", "assembler",
        "audience", "downstream_sinks", "failure", "gate", "has_chunks", "has_sinks", "history", "phase", "prepare",
        "progress", "receivers", "sinks", "spec",
    )  # fmt: skip

    def __init__(self, spec: StreamSpec) -> None:
        self.spec = spec
        self.phase = Phase.NEW
        self.gate = Gate()
        self.sinks = SinkGroup()
        self.has_chunks = False
        self.history: History | None = spec.source.history if isinstance(spec.source, Restored) else None
        self.has_sinks = False  # or keeps its chunks for them
        self.receivers: tuple[Receiver[Chunk], ...] = ()  # replaced, not changed, since one may leave in a delivery
        self.audience: Audience | None = None
        # A client's own step before the sinks open. It may wait, look into the stores, and update the info.
        self.prepare: Callable[[Run], Awaitable[None]] | None = None
        self.downstream_sinks: tuple[Any, ...] = ()  # those of a pipeline that starts from this stream
        self.progress = Progress(spec.dialect, spec.info, limits=spec.limits)
        self.progress.secrets = spec.source.secrets if isinstance(spec.source, Live) else ()
        self.assembler = Assembler.following(Origin(self.progress), in_step=True)
        self._stopping = asyncio.Event()
        self._stop_cause: StreamError | None = None  # why it was told to stop
        self._error: Exception | None = None  # what its operators ended with
        self._sink_error: SinkError | None = None
        self._has_read = self._has_text = False
        self._result: Result | None = None
        self.failure: StreamError | None = None  # for its consumers, once it is done

    @property
    def info(self) -> StreamInfo:
        if self._result and self.phase is Phase.DONE:  # for late sinks
            return attrs.evolve(self._result.info, status=None, error=None, error_code=None)
        return self.assembler.info

    @property
    def is_stopping(self) -> bool:
        return self._stopping.is_set()

    @property
    def is_whole(self) -> bool:
        """For a run that is done. Only a whole answer can lack its `Result` then."""
        return self._result is None or self._result.status.whole

    def snapshot(self) -> Result:
        return self._conclude() if self.phase is Phase.DONE else self.assembler.snapshot()

    def _conclude(self) -> Result:
        """The final `Result` is made on demand, since `async for` never asks for it."""
        if self._result is None:
            self._result, self.failure = self.assembler.conclude(self._error, self.sinks.kept_log())
        return self._result

    def stop(self, cause: StreamError | None = None) -> None:
        """Without a `cause`, its consumers have left."""
        if cause is None:
            self.sinks.abandoned.set()
            cause = Incomplete("the stream was closed before its end", code="stopped")
        self._stop_cause = self._stop_cause or cause
        self._stopping.set()

    async def run(self) -> None:
        self.phase, self.progress.opened_at = Phase.OPENING, time.time()
        self.progress.update(started_at=self.spec.info.started_at or self.progress.opened_at)
        try:
            await self._open()
            await self._read()
        except Exception as error:
            self._error = error
        except asyncio.CancelledError:  # the loop is shutting down, and the sinks must still be closed
            self.stop()
            self._error = self._error or self._stop_cause
        self.phase = Phase.CLOSING
        self.progress.close(self._error)
        if isinstance(self.spec.source, Live):
            self.progress.note(RequestEvent.STOP)
        # The progress of a `PipedRun`'s answer is another run's, which may go on.
        if self.sinks.writers or self.progress.error or not self.assembler.is_whole(self.progress):
            await self.sinks.close(self._conclude(), self._may_record)
        self.phase = Phase.DONE
        if isinstance(self.spec.source, Live) and _log.isEnabledFor(logging.INFO):
            _log_end(self.snapshot(), self.failure)
        self.failure = self._with_result(self._sink_error) or self.failure
        # No reference cycle is left, so that a stream is freed as soon as it is dropped.
        self.progress.is_unlogged = self.progress.result_only = bool
        self.prepare = self.audience = None

    def _with_result(self, error: SinkError | None) -> SinkError | None:
        if error:
            attach(error, self.snapshot())
        return error

    # Sinks

    def keep_chunks(self) -> None:
        self.has_sinks, self.sinks.kept = True, self.sinks.kept or {"log": [], "answer": []}

    def add_sinks(self, sinks: list[Any]) -> None:
        """Only those that come before the request can be resumed from."""
        self.has_sinks |= bool(sinks)
        if (writers := self.sinks.add(sinks, self)) and self.phase > Phase.OPENING:
            self.sinks.open_late(writers, repeatable=self.spec.repeatable)

    async def write_kept(self, sinks: list[Any]) -> SinkError | None:
        """Write a run that is over to more sinks. Returns the failure of one."""
        group = SinkGroup(self.sinks.kept)
        group.open_late(writers := group.add(sinks, self), repeatable=self.spec.repeatable)
        await group.close(self.snapshot(), self._may_record)
        if group.abandoned.is_set():
            raise asyncio.CancelledError
        return self._with_result(next((writer.failure for writer in writers if writer.failure), None))

    async def _open(self) -> None:
        sinks = self.sinks
        if self.prepare:
            await self.prepare(self)
        if (info := self.info).after is not None and isinstance(self.spec.source, Live | Piped):
            await sinks.open(self._stopping.is_set, stores_only=True)
            if not any(writer.stored and writer.stored.count for writer in sinks.writers):
                # A log without its beginning gets a name of its own, or it would block the whole one for good.
                # Its receipt is the whole run's, which makes that run its parent.
                await sinks.reopen_stores(self.snapshot())
                name = f"{info.stream_id}?after={info.after}"
                self.progress.update(stream_id=name, parent_id=info.parent_id or info.stream_id)
        await sinks.open(self._stopping.is_set)
        self._raise_if_stopped()
        self.phase, writers = Phase.READING, sinks.writers
        self.history = await furthest_history(writers) or self.history
        if self.history:
            self._resume(self.history)
        for writer in writers:  # the question is stored before it is sent
            if writer.is_store and not (self.history and writer.stored):
                writer.flush_now()
                await writer.drain(sinks.abandoned)
        self._raise_if_stopped()

    def _resume(self, history: History) -> None:
        if history.info.processed and history.count and not self.spec.is_settled_by(history):
            raise UsageError(
                "a store holds part of this stream as it came out of other operators: "
                "go on with it through the same operators, or choose a new key"
            )
        stored = history.info if history.count or history.is_whole else attrs.evolve(history.info, processed=False)
        self.progress.use(dialect_of_log(self._dialect_for(stored), stored))
        self.progress.restore(_described_anew(stored, self.spec.info))
        self.progress.message_ids.see(history.message_id)
        _log.debug("stream %r: reading %d stored chunks", stored.stream_id, history.count)

    def _dialect_for(self, stored: StreamInfo) -> Dialect:
        """A processed log may end with a fallback's answer, from another service."""
        is_another = stored.processed and stored.dialect != self.spec.info.dialect
        return (is_another and registry.named(stored.dialect)) or self.spec.dialect

    def _raise_if_stopped(self) -> None:
        if cause := self._sink_error or self._stop_cause:
            raise cause

    def sink_wrote(self, sink: object, lag: float) -> None:
        self.sinks.measure("sink_lag", lag, sink)

    def sink_failed(self, error: SinkError) -> None:
        _log.info("stream %r: %s", self.info.stream_id, error)
        self._sink_error = self._sink_error or error
        # An answer that cannot be fetched again is read to its end, so that the error carries all of it.
        if self.phase is Phase.OPENING or self.spec.dialect.durable:
            self.stop(error)

    def _may_record(self, writer: Writer) -> bool:
        """A result that knows less than a store must not replace what the store has."""
        if self._has_read:
            return writer.caught_up
        return writer.stored is None and not isinstance(self._error, UsageError)

    # Chunks

    async def _read(self) -> None:
        self._has_read = True
        context = Context(AsyncIOScheduler(asyncio.get_running_loop()), self.gate, self._hear)
        head = self._connect(context)
        try:
            await (_wait_in_kernel(self._stopping) if "ipykernel" in sys.modules else self._stopping.wait())
        except asyncio.CancelledError:
            self.stop()
        # Stopping goes through the operators, so that they release the text that they hold back.
        if self._stop_cause and not self._is_settled():
            head.on_error(self._stop_cause)
        head.on_completed()
        with contextlib.suppress(asyncio.CancelledError):  # the answer is as whole as it was
            await finish(context.tasks, self.stop)

    def _is_settled(self) -> bool:
        return self.assembler.origin.progress.ending.settled and self.assembler.has_the_end

    def _connect(self, context: Context) -> Stage[Any, Any]:
        """Subscribes to the chunks as consumers get them. Returns the stage at which they can be stopped."""
        progress, spec = self.progress, self.spec
        if registry.is_bundled(progress.dialect):  # another dialect's operators may look at single deltas
            progress.is_unlogged, progress.result_only = self._is_unlogged, self._wants_result_only
        tap = lift(lambda: Tap(self._see_wire)) if self.sinks.wants("wire") else None
        deduper = Deduper(progress, translates=True)
        deduper.log = self._see_log
        chunks = lift(lambda: deduper)(spec.chunks(self.history, tap))
        connect(chunks.pipe(*progress.dialect.operators(progress.info, spec.limits)), self, context)
        return deduper

    def _is_unlogged(self) -> bool:
        return not self.has_sinks

    def _wants_result_only(self) -> bool:
        return self.gate.may_delay > 0 and self.sinks.takes_joined()

    def _see_log(self, chunks: list[Chunk]) -> bool:
        """Returns whether anybody wants the log."""
        self.has_chunks = True
        self.sinks.put("log", chunks, self.progress.received_at)
        return self.has_sinks  # one that comes now has missed chunks, and is refused

    def _see_wire(self, items: list[Any]) -> None:
        self.sinks.put("wire", items, time.time())

    def on_next(self, chunks: list[Chunk]) -> None:
        try:
            self.assembler.feed(chunks)
        except Exception as error:  # a stock Rx source would only log it, and never end
            self.on_error(error)
            return
        if self.has_sinks:
            self.sinks.put("answer", chunks, self.progress.received_at)
            if self.sinks.meters and not self._has_text:
                self._time_first_token(chunks)
        self._deliver(chunks)

    def _deliver(self, chunks: list[Chunk]) -> None:
        for receiver in self.receivers:
            try:
                receiver.on_next(chunks)
            except Exception as error:  # one subscriber's fault must not cost the others their answer
                assert self.audience
                self.audience.drop(receiver, error)

    def _time_first_token(self, chunks: list[Chunk]) -> None:
        if first := next((chunk for chunk in chunks if type(chunk) is TextDelta and chunk.delta), None):
            self._has_text = True
            if not first.from_store:
                self.sinks.measure("time_to_first_token", time.time() - self.progress.opened_at)

    def on_error(self, error: Exception) -> None:
        self._error = self._error or error
        self._stopping.set()

    def on_completed(self) -> None:
        self.assembler.see_completion()
        self._stopping.set()

    def _hear(self, notice: Notice) -> None:
        if isinstance(notice, Responded) and self.sinks.wants("wire"):
            names = self.spec.dialect.id_headers.values()
            ids_only = {name: notice.headers[name] for name in names if name in notice.headers}
            self._see_wire([attrs.evolve(notice, headers=ids_only)])
        if isinstance(notice, Responded | Reconnecting):
            for writer in self.sinks.writers:
                # A store must have the thread id at once, and a live view shows reconnects.
                if not writer.linger or (writer.is_store and isinstance(notice, Responded)):
                    writer.flush_now()
        if isinstance(notice, Reconnecting):
            self.sinks.measure("reconnects", 1)
        if self.audience and not isinstance(notice, Internal):
            self.audience.hear(notice)
        elif self.audience and notice == notices.Restoring(None):
            self.audience.hear(notices.Restored())


def _described_anew(stored: StreamInfo, new: StreamInfo) -> StreamInfo:
    """Labels merge, and what the store never noted of the request is filled in."""
    return attrs.evolve(
        stored,
        labels={**stored.labels, **new.labels},
        id_labels=tuple(dict.fromkeys([*new.id_labels, *stored.id_labels])),
        options=stored.options or new.options,
        endpoint=stored.endpoint or new.endpoint,
    )


def _log_end(result: Result, failure: StreamError | None) -> None:
    """Without the error's message, which a service may have worded."""
    code = f" ({failure.code or type(failure).__name__})" if failure else ""
    _log.info("stream %r: %s%s, request %r", result.stream_id, result.status, printable(code), result.request_id)


async def _wait_in_kernel(event: asyncio.Event) -> None:
    # A Jupyter kernel notices an interrupt only when its loop wakes, which a silent stream never makes it do.
    while not event.is_set():
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0.25):
                await event.wait()
