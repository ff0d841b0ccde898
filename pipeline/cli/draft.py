"""Stores a pipe while it is still open. A capture is named by all of its frames, so this needs an id of its own."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator

from ssepipe.bridge.source import Emit, produced_by
from ssepipe.capture.file import GrowingFile
from ssepipe.capture.head import read_head
from ssepipe.cli.exits import say
from ssepipe.operators.answer.result import Result
from ssepipe.operators.core.context import Context
from ssepipe.operators.core.notices import ReadingFile, Responded
from ssepipe.operators.protocol import registry
from ssepipe.operators.protocol.dialect import Dialect
from ssepipe.operators.values.errors import SinkError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.sinks.base import is_store
from ssepipe.sinks.held import Into, sinks_of
from ssepipe.stream.spec import Recorded, StreamSpec
from ssepipe.stream.stream import Stream

_TICK = 0.05  # seconds


class StoredDraft:
    """What the stores among `into` hold of a pipe, until the whole capture takes its place."""

    def __init__(self, file: GrowingFile, into: Into) -> None:
        self._file, self._stores = file, list(filter(is_store, sinks_of(into)))
        self._stream: Stream | None = None
        self._writing: asyncio.Task[None] | None = None

    async def keep_up(self, so_far: Result, dialect: Dialect | None) -> None:
        """Start storing with the first chunk, and start again if later frames have shown another dialect."""
        name = so_far.info.dialect
        if not self._stores or so_far.ended_at is None or (self._stream and self._stream.info.dialect == name):
            return
        chosen = dialect or registry.named(name)
        assert chosen
        info = StreamInfo(stream_id=f"pipe-{uuid.uuid4().hex}", dialect=name)
        async with self.replaced():
            self._stream = Stream(StreamSpec(source=Recorded(produced_by(self._read)), dialect=chosen, info=info))
            self._writing = asyncio.create_task(self._write(self._stream))

    @contextlib.asynccontextmanager
    async def replaced(self) -> AsyncIterator[None]:
        """Stop the draft, and delete it unless the block raises."""
        if not (self._stream and self._writing):
            yield
            return
        from ssepipe.archive.archive import Archive  # slow to import

        stream_id = self._stream.info.stream_id
        await self._stream.aclose()
        await self._writing
        yield
        for store in self._stores:
            try:
                await asyncio.to_thread(Archive(store).delete, ids=[stream_id])
            except SinkError as error:
                say(f"note: the stream {stream_id} may be left over: {error}")

    async def _write(self, stream: Stream) -> None:
        try:
            await stream.into(*self._stores, check=False)
        except SinkError as error:
            say(f"note: nothing more is stored until the pipe closes: {error}")

    async def _read(self, emit: Emit[bytes], context: Context) -> None:
        head = read_head(next(self._file.reads()))
        if head.headers:
            context.notify(Responded(head.headers))
        context.notify(ReadingFile())
        at = head.size
        while True:
            for data in self._file.reads(at):
                await context.gate.wait()
                emit([data])
                at += len(data)
                await asyncio.sleep(0)
            await asyncio.sleep(_TICK)
