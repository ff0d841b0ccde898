"""A client's threads. A follow-up may cite the sources of any earlier answer, and must wait for the one before it."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from functools import partial
from itertools import takewhile
from typing import Any

import attrs

from ssepipe.operators.answer.citations.sources import Source
from ssepipe.operators.answer.result import Result
from ssepipe.operators.values.errors import UsageError
from ssepipe.operators.values.info import Ids, StreamInfo
from ssepipe.sinks.base import is_store
from ssepipe.stream.run import Run
from ssepipe.stream.stream import Stream, around_run

Earlier = Result | Iterable[Source | dict[str, Any]]

_POLL = 0.02  # seconds; the stream ahead may be on another event loop
_HELD_TOO_LONG = 5.0  # seconds, after which its consumer may well be the one that awaits the follow-up


def thread_of(thread_id: str | None, earlier: Earlier | None) -> str | None:
    """The thread that a question goes to, if it is a follow-up."""
    if isinstance(earlier, Result) and earlier.thread_id:
        if thread_id not in (None, earlier.thread_id):
            raise UsageError("earlier= is an answer of another thread than thread_id=")
        return earlier.thread_id
    if thread_id == "" or (thread_id is None and earlier is not None):
        raise UsageError("a follow-up needs the thread_id= of its thread")
    return thread_id


@attrs.define
class _Thread:
    sources: dict[int, dict[str, Any]] = attrs.Factory(dict)
    known_from_start: bool = False
    was_cut: bool = False  # an answer may have sources that we lack

    def learn(self, earlier: Earlier) -> None:
        given = earlier.sources if isinstance(earlier, Result) else earlier
        sent = [source.raw if isinstance(source, Source) else source for source in given]
        numbered = all(isinstance(source, dict) and type(source.get("sourceId")) is int for source in sent)
        if not (numbered or isinstance(earlier, Result)):
            raise UsageError("earlier= takes a Result, its sources, or their `raw` dicts")
        self.sources = self.sources | _by_id(sent)
        self.known_from_start |= not isinstance(earlier, Result) or (
            earlier.status.whole and earlier.info.knows_all_sources
        )


class Threads:
    """Holds the `most` threads that were used last, each whole or not at all."""

    def __init__(self, most: int) -> None:
        self._most = max(most, 0)
        self._threads: OrderedDict[str, _Thread] = OrderedDict()
        self._started: dict[Stream, Run] = {}  # those that are not yet done, in order

    def follow(
        self,
        thread_id: str | None,
        earlier: Earlier | None,
        info: StreamInfo,
        open: Callable[[StreamInfo], Stream],
        *,
        asks: bool = True,
    ) -> Stream:
        """Open a stream that knows its thread's sources, and learn its own when it has stopped."""
        thread = _Thread()
        if thread_id is not None:
            thread = self._touch(thread_id, thread)
            if earlier is not None:
                thread.learn(earlier)
            info = attrs.evolve(info, ids=Ids(thread_id=thread_id), sources=tuple(thread.sources.values()))
        stream = open(info)

        async def prepare(run: Run) -> None:
            self._started[stream] = run
            if thread_id is None:
                return
            if asks:
                await self._take_turn(stream, run)
            if not thread.known_from_start:
                await _learn_from_stores(thread, thread_id, run)
            knows_all = thread.known_from_start and not thread.was_cut and not self._ahead_of(stream)
            run.progress.update(sources=tuple(thread.sources.values()), knows_all_sources=knows_all)

        around_run(stream, prepare, partial(self._remember, stream, thread))
        return stream

    def _ahead_of(self, stream: Stream) -> list[Stream]:
        before = takewhile(lambda other: other is not stream, list(self._started))
        return [other for other in before if other.ids.thread_id == stream.ids.thread_id]

    async def _take_turn(self, stream: Stream, run: Run) -> None:
        """Wait for the thread's earlier answers, unless nobody is reading them: they would never end."""
        for other in reversed(self._ahead_of(stream)):
            moved_at = time.time()
            while (ahead := self._started.get(other)) and other.has_consumers and not run.is_stopping:
                moved_at = time.time() if ahead.gate.is_open else max(moved_at, ahead.progress.received_at)
                if time.time() - moved_at > _HELD_TOO_LONG:
                    break
                await asyncio.sleep(_POLL)

    def _remember(self, stream: Stream, thread: _Thread, run: Run) -> None:
        info, sources = run.info, _by_id(source.raw for source in run.assembler.fold.sources.values())
        kept = self._touch(info.ids.thread_id, thread) if info.ids.thread_id else thread
        for known in (thread, kept):  # they differ if a follow-up was made before this answer had named its thread
            known.was_cut |= not (run.is_whole or info.taken is False)
            known.known_from_start |= run.is_whole and info.knows_all_sources
            known.sources = known.sources | sources
        self._started.pop(stream, None)

    def _touch(self, thread_id: str, if_unknown: _Thread) -> _Thread:
        self._threads[thread_id] = thread = self._threads.pop(thread_id, if_unknown)
        while len(self._threads) > self._most:
            self._threads.popitem(last=False)
        return thread


async def _learn_from_stores(thread: _Thread, thread_id: str, run: Run) -> None:
    """A store may lack some of the thread's answers, so a source that it lacks is not known to be invented."""
    for sink in [*(writer.sink for writer in run.sinks.writers), *run.downstream_sinks]:
        if is_store(sink):
            from ssepipe.archive.threads import sources_in_thread

            stored = await sources_in_thread(sink, thread_id, give_up=lambda: run.is_stopping)
            thread.sources = _by_id(stored) | thread.sources


def _by_id(sources: Iterable[dict[str, Any]]) -> dict[int, dict[str, Any]]:
    """Without source parts, which no tag can cite."""
    return {source["sourceId"]: source for source in sources if type(source.get("sourceId")) is int}
