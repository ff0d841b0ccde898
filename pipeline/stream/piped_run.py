"""The run of `pipeline.into(...)`. Its sinks get what came out of the user's operators, and nothing else."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import attrs
from reactivex import Observable

from ssepipe.bridge.inbox import back_on_loop
from ssepipe.operators.chunks import Chunk, Origin, Restarted, Start
from ssepipe.operators.chunks.changes import refreshed
from ssepipe.operators.core.context import Context
from ssepipe.operators.core.notices import Notice, Restoring
from ssepipe.operators.core.stage import Stage, followed_by, lift
from ssepipe.operators.decode import decode
from ssepipe.operators.one_answer import one_answer
from ssepipe.operators.state.assembler import Assembler
from ssepipe.operators.state.dedupe.by_replay import ByReplay
from ssepipe.operators.translate import translate
from ssepipe.operators.values.errors import UsageError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.status import Outcome, Status
from ssepipe.stream.history import History, dialect_of_log
from ssepipe.stream.resume import conflict
from ssepipe.stream.run import Phase, Run
from ssepipe.stream.spec import Piped, StreamSpec


class PipedRun(Run):
    """`upstream` is the run of the `Stream` that the pipeline starts from, if it does. It lends its key and labels."""

    def __init__(self, items: Observable[Any], upstream: Run | None) -> None:
        info = _with_content_of(StreamInfo(), upstream.info) if upstream else StreamInfo()
        spec = attrs.evolve(upstream.spec, source=Piped(items)) if upstream else StreamSpec(source=Piped(items))
        super().__init__(attrs.evolve(spec, info=attrs.evolve(info, processed=True)))
        self.served_from_store = False
        self._items, self._upstream = items, upstream
        self.assembler = Assembler()
        if upstream:  # until a chunk has brought the question through the operators, no sink may see it
            self.assembler = Assembler.following(self._upstream_origin(StreamInfo()), in_step=False)
        self.assembler.rename = self._named

    def _upstream_origin(self, content: StreamInfo) -> Origin:
        assert self._upstream
        return Origin(self._upstream.progress, mask=partial(_with_content_of, content))

    def _named(self, info: StreamInfo) -> StreamInfo:
        """A fallback's answer is stored under this stream's name too."""
        own = self.progress.info
        return attrs.evolve(
            info,
            stream_id=own.stream_id,
            parent_id=own.parent_id or info.parent_id,
            fingerprint=own.fingerprint or info.fingerprint,
            labels={**info.labels, **own.labels},
            started_at=info.started_at or own.started_at,
            processed=True,
            began=None,
        )

    async def _open(self) -> None:
        if self.sinks.wants("wire"):
            raise UsageError("a recorder needs a client's stream, since it taps each connection")
        with ExitStack() as until_open:
            if upstream := self._upstream:
                upstream.downstream_sinks += tuple(writer.sink for writer in self.sinks.writers)
                upstream.gate.hold(self)  # or another of its consumers could use up the first chunks meanwhile
                until_open.callback(upstream.gate.release, self)
            await super()._open()

    def _resume(self, history: History) -> None:
        upstream, stored = self._upstream, history.info
        if upstream is None:
            raise UsageError("a store holds a stream of this name already")
        if history.count and not stored.processed:
            self._read_through_operators(history, upstream)
        elif upstream.spec.is_settled_by(history):
            self.spec = attrs.evolve(upstream.spec, info=self.spec.info)
            self.assembler = Assembler.following(Origin(self.progress), in_step=True)
            self.served_from_store = True
            super()._resume(history)
        elif upstream.phase is Phase.NEW:
            # It was asked before. It now fetches the answer from its beginning, for the operators to see all of it.
            ids = stored.ids if stored.dialect == upstream.info.dialect else upstream.info.ids
            earlier = attrs.evolve(stored, ids=ids, dialect=upstream.info.dialect, processed=False, status=None)
            upstream.history = History(_with_content_of(upstream.info, earlier), 0, history.read)
        elif reason := conflict(history, self.info, late=True, repeatable=self.spec.repeatable):
            raise UsageError(f"a store {reason}")

    def _read_through_operators(self, history: History, upstream: Run) -> None:
        """The service's own log can feed the pipeline, but what comes out of that cannot be added to it."""
        if not (history.is_whole and upstream.phase is Phase.NEW):
            raise UsageError(
                "a store holds this stream as the service sent it: go on with it without operators, or choose a new key"
            )
        upstream.history, self.history = history, None
        for writer in self.sinks.writers:
            if writer.stored and writer.stored.count:
                writer.detach()

    def _connect(self, context: Context) -> Stage[Any, Any]:
        if self.served_from_store:
            return super()._connect(context)
        chunks: Observable[Any] = back_on_loop(self._items).pipe(translate(), lift(_Refresher))
        if (history := self.history) and history.count:
            dialect = dialect_of_log(self._dialect_for(history.info), attrs.evolve(history.info, status=None))
            stored = history.frames().pipe(decode(dialect, limits=self.spec.limits))
            continuation = _Continuation(self._upstream_origin(history.info), self._expect_message)
            chunks = followed_by(stored, chunks).pipe(lift(lambda: continuation))
        outlet = _Outlet(self._see_items)
        outlet.attach(chunks.pipe(one_answer()), self, context)
        return outlet

    def _expect_message(self, message_id: str | None) -> None:
        if self._upstream and self._upstream.history:
            self._upstream.history = attrs.evolve(self._upstream.history, message_id=message_id)

    def _see_items(self, items: list[Any]) -> bool:
        """Returns whether they are chunks. A pipeline of other items is whole if it completes."""
        if isinstance(items[0], Chunk):
            origin = items[-1].origin
            self.progress.received_at = origin.received_at if origin else time.time()
            self._see_log(items)
            return True
        if self.sinks.wants("log"):
            raise UsageError(f"only a function can be given a {type(items[0]).__name__}: other sinks need chunks")
        if not self.has_chunks:
            self.assembler, self.has_chunks = Assembler(info=self.progress.info), True
            self.assembler.origin.progress.ending.outcome = Outcome(Status.COMPLETED)
        self.sinks.put("answer", items, time.time())
        self._deliver(items)
        return False


class _Refresher(Stage[Any, Any]):
    def feed(self, items: list[Any], out: list[Any]) -> None:
        out += [refreshed(item) if isinstance(item, Chunk) else item for item in items]


class _Outlet(Stage[Any, Any]):
    def __init__(self, passes: Callable[[list[Any]], bool]) -> None:
        self._passes = passes

    def feed(self, items: list[Any], out: list[Any]) -> None:
        if self._passes(items):
            out += items


class _Continuation(Stage[Chunk, Chunk]):
    """Passes on a stored beginning, and then treats the pipeline's chunks as a replay of it."""

    def __init__(self, origin: Origin, expect_message: Callable[[str | None], None]) -> None:
        self._origin, self._expect_message = origin, expect_message
        self._replay = ByReplay()
        self._stored: Origin | None = None

    def hear(self, notice: Notice, out: list[Chunk]) -> None:
        if isinstance(notice, Restoring) and notice.received_at is not None:
            self._stored = Origin(self._origin.progress, notice.received_at, self._origin.mask)
        elif isinstance(notice, Restoring) and self._stored:
            self._stored = None
            self._replay.new_connection()

    def feed(self, chunks: list[Chunk], out: list[Chunk]) -> None:
        for chunk in chunks:
            if self._stored:
                chunk.origin = self._stored
                if isinstance(chunk, Start):
                    self._expect_message(chunk.message_id)
            if type(chunk) is Restarted or (chunk.origin or self._origin).progress is not self._origin.progress:
                self._replay = ByReplay()
                out.append(chunk)
            else:
                self._replay.admit([chunk], out)


def _with_content_of(source: StreamInfo, info: StreamInfo) -> StreamInfo:
    """`info`, with those fields of `source` that hold the user's or the service's words."""
    content = {name: getattr(source, name) for name in ("question", "sources", "message", "options")}
    return attrs.evolve(info, **content)
