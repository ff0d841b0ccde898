"""A run and all of its workers, as one observable of labelled streams.

Streams are handed out unstarted, so nobody can miss a chunk, and each keeps its own backpressure. The tree finds
workers in the chunks that consumers read. If nobody reads a stream to its end, the tree opens it again for the rest.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from functools import partial
from typing import TypeVar

import attrs

from ssepipe.bridge.blocking import iterate_singly
from ssepipe.bridge.inbox import iterate
from ssepipe.bridge.source import Emit, produced_by
from ssepipe.bridge.tracebacks import brief_interrupt
from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.core.context import Context
from ssepipe.operators.core.gate import Gate
from ssepipe.operators.core.stage import Batched, Operator, Tap, lift
from ssepipe.operators.dialects.novo.chunks import Task
from ssepipe.operators.dialects.novo.misfits import well_typed
from ssepipe.operators.dialects.novo.payloads import TaskCard
from ssepipe.operators.values.errors import StreamError
from ssepipe.sinks.held import held_open
from ssepipe.sinks.targets import Target, sinks_for
from ssepipe.stream.pipe import Pipe
from ssepipe.stream.stream import Stream

T = TypeVar("T")
_GRACE = 0.1  # seconds for a consumer to start a stream, before it counts as ignored
_MOST_CONNECTIONS = 100  # of the tree's own: a finished run announces all of its workers at once

# Opens a worker's stream or, given None, the run's. Its chunks go through the operator.
Opener = Callable[[str | None, Operator[Chunk, Chunk]], Stream]


@attrs.frozen(repr=False)
class Branch:
    """One stream of a tree, with what its first task card said. The root has no card.

    Attributes:
        stream: The run's or worker's stream, not yet started.
        worker_ref: The worker's ref, or None for the run.
        label: The title of the worker's task.
        role: Such as "worker" or "advisor".
        parent: The branch that delegated to it.
    """

    stream: Stream
    worker_ref: str | None = None
    label: str | None = None
    role: str | None = None
    parent: "Branch | None" = None

    def __repr__(self) -> str:
        return f"<Branch {self.stream.info.stream_id}>"

    @property
    def depth(self) -> int:
        """0 for the run, 1 for its workers, and so on."""
        return self.parent.depth + 1 if self.parent else 0


class _Walk:
    """The state of one subscription to the tree."""

    def __init__(self, open_stream: Opener) -> None:
        self._open_stream = open_stream
        self.connections = asyncio.Semaphore(_MOST_CONNECTIONS)
        self._loop = asyncio.get_running_loop()
        self._branches: dict[str | None, Branch] = {}
        self._news: asyncio.Queue[Branch | None] = asyncio.Queue()  # None: a visit has ended

    async def visit_all(self, visit: Callable[[Branch], Awaitable[T]], gate: Gate) -> list[T]:
        """Visit the branches side by side, as they appear. An error is raised only when every visit has ended."""
        self._add(Branch(self.open(None)))
        visits: list[asyncio.Future[T]] = []
        running = 0
        try:
            while running or not self._news.empty():
                if (branch := await self._news.get()) is None:
                    running -= 1
                    continue
                await gate.wait()
                visits.append(asyncio.ensure_future(visit(branch)))
                visits[-1].add_done_callback(lambda _: self._news.put_nowait(None))
                running += 1
        finally:
            for unfinished in visits:
                unfinished.cancel()
            await asyncio.gather(*visits, return_exceptions=True)
        return [ended.result() for ended in visits]

    def open(self, worker_ref: str | None) -> Stream:
        return self._open_stream(worker_ref, lift(lambda: Tap(partial(self._look_for_cards, worker_ref))))

    def call(self, callback: Callable[..., object], *arguments: object) -> None:
        """Call on the walk's loop: a stream runs on its consumer's, and may outlive this one."""
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(callback, *arguments)

    def _look_for_cards(self, parent_ref: str | None, chunks: list[Chunk]) -> None:
        for chunk in chunks:
            if isinstance(chunk, Task) and (task := well_typed(chunk)) and task.data.worker_ref:
                self.call(self._on_card, parent_ref, task.data)

    def _on_card(self, parent_ref: str | None, card: TaskCard) -> None:
        if (ref := card.worker_ref) not in self._branches:
            self._add(Branch(self.open(ref), ref, card.label, card.role, self._branches[parent_ref]))

    def _add(self, branch: Branch) -> None:
        self._branches[branch.worker_ref] = branch
        self._news.put_nowait(branch)


class Tree(Pipe[Branch]):
    """The root first, then each worker once, as its card appears. It completes when no more can appear.

    Read the streams that you want, now or later. Leaving the tree leaves those to their own consumers.
    """

    def __init__(self, open_stream: Opener) -> None:
        self._open_stream = open_stream
        super().__init__(self._branches(Gate()).connect)

    def __aiter__(self) -> AsyncGenerator[Branch, None]:
        return self._one_at_a_time()

    def __iter__(self) -> Iterator[Branch]:
        return iterate_singly(self._one_at_a_time())

    async def results(self, *, check: bool = True) -> list[Result]:
        """Read every stream. The run's `Result` comes first, then the workers' in the order of their cards.

        A worker that failed shows in its own `Result`. If the run did, its error is raised once the others
        have ended, unless `check=False`.
        """
        return await self.into(check=check)

    async def into(self, *targets: Target, check: bool = True) -> list[Result]:  # type: ignore[override]
        """Like `results`, writing every stream to the sinks. A sink's failure is raised whatever `check` is."""
        sinks = sinks_for(targets)
        walk = _Walk(self._open_stream)

        async def write(branch: Branch) -> Result:
            async with walk.connections:
                return await branch.stream.into(*sinks, check=check and branch.parent is None)

        async with held_open(sinks):
            with brief_interrupt():
                return await walk.visit_all(write, Gate())

    async def _one_at_a_time(self) -> AsyncGenerator[Branch, None]:
        idle = Gate()  # shut while the loop's body runs: the streams that wait their turn are not being ignored
        async with contextlib.aclosing(iterate(self._branches(idle))) as branches:
            async for branch in branches:
                idle.hold(self)
                yield branch
                idle.release(self)

    def _branches(self, idle: Gate) -> Batched[Branch]:
        async def produce(emit: Emit[Branch], context: Context) -> None:
            walk = _Walk(self._open_stream)

            def hand_out(branch: Branch) -> Awaitable[None]:
                stopped = _when_stopped(walk, branch.stream)
                emit([branch])
                return _wait_for_workers(walk, branch, stopped, idle)

            await walk.visit_all(hand_out, context.gate)

        return produced_by(produce)


def _when_stopped(walk: _Walk, stream: Stream) -> asyncio.Future[bool]:
    """Whether the stream went as far as it could, rather than being left by its consumers."""
    stopped: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
    stream.when_done(lambda result: walk.call(stopped.set_result, stream.has_consumers or _ended(result)))
    return stopped


async def _wait_for_workers(walk: _Walk, branch: Branch, stopped: asyncio.Future[bool], idle: Gate) -> None:
    """Return once all of the branch's cards have been seen."""
    while not stopped.done():
        await idle.wait()
        await asyncio.wait([stopped], timeout=_GRACE)
        if branch.stream.has_consumers:
            await asyncio.wait([stopped])
        elif idle.is_open:
            break
    if stopped.done() and stopped.result():
        return
    await idle.wait()
    try:
        async with walk.connections:
            await walk.open(branch.worker_ref).result()
    except StreamError as error:
        # Nobody else has seen this error, and without it a run that could not be read would seem to have no workers.
        if branch.parent is None and not _ended(error.partial):
            raise


def _ended(result: Result) -> bool:
    return bool(result.run and result.run.ended)
