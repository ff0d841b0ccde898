"""A stored stream's answer chunks, live, while someone else writes it."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

import attrs
from reactivex import Observable
from reactivex import operators as ops

from ssepipe.archive.load import Rebuilder
from ssepipe.archive.log_reader import LogReader, Page
from ssepipe.bridge.source import Emit, produced_by
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.core.context import Context
from ssepipe.operators.core.frame import Frame
from ssepipe.operators.core.notices import Done, Restoring
from ssepipe.operators.state.progress import Progress
from ssepipe.operators.values.status import Outcome
from ssepipe.stream.history import History, emit_entries, recorded_error
from ssepipe.stream.piped_run import PipedRun
from ssepipe.stream.run import Run
from ssepipe.stream.sharing import SharedRun
from ssepipe.stream.stream import Stream


@attrs.frozen
class _GrowingHistory(History):
    pages: Callable[[], AsyncGenerator[Page, None]] = attrs.field(kw_only=True)
    progress: Callable[[], Progress] = attrs.field(kw_only=True)  # of the run that reads it

    async def _produce(self, emit: Emit[Frame], context: Context) -> None:
        progress, info = self.progress(), self.info
        async with aclosing(self.pages()) as pages:
            async for info, entries in pages:
                await context.gate.wait()
                emit_entries(entries, emit, context)
                progress.update(ids=info.ids, taken=info.taken, started_at=info.started_at, reconnects=info.reconnects)
        context.notify(Restoring(None))
        if error := recorded_error(info.status, info.error, info.error_code):
            raise error
        if info.status and info.status.whole:
            if info.processed:  # its chunks cannot say how it ended
                progress.ending.outcome = Outcome(info.status)
            context.notify(Done())


async def followed_stream(reader: LogReader, stream_id: str, rebuilder: Rebuilder) -> Stream:
    """Waits for the stream's first chunk or its end, since only then is it known how its log is to be read."""
    async with aclosing(reader.follow(stream_id)) as pages:
        async for info, entries in pages:
            if entries or info.status:
                break
    unfinished = attrs.evolve(info, status=None, error=None, error_code=None)
    history = _GrowingHistory(
        unfinished,
        len(entries),
        lambda seq, limit: reader.read(stream_id, seq, limit),
        pages=lambda: reader.follow(stream_id),
        progress=lambda: run.progress,
    )
    run: Run = Run(rebuilder.spec(history, entries))
    return Stream(SharedRun(run))


def following(reader: Callable[[], LogReader], stream_id: str, rebuilder: Rebuilder) -> Stream:
    """The same, as a stream that can be had at once. `reader` is called on its event loop."""

    async def produce(emit: Emit[Observable[Chunk]], context: Context) -> None:
        emit([await followed_stream(reader(), stream_id, rebuilder)])

    run = PipedRun(produced_by(produce).pipe(ops.merge_all()), None)
    run.progress.update(stream_id=stream_id)
    return Stream(SharedRun(run))
