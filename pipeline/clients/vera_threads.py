"""Remembers each thread's sources, since a follow-up may cite those of any earlier answer."""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import attrs

from ssepipe.operators.answer.citations.sources import Source
from ssepipe.operators.answer.result import Result
from ssepipe.operators.values.errors import UsageError
from ssepipe.operators.values.info import Ids, StreamInfo
from ssepipe.stream.stream import Stream

Earlier = Result | Iterable[Source | dict[str, Any]]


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
    unfinished: int = 0  # answers that are under way or were cut, and so may have sources that we lack

    def learn(self, earlier: Earlier) -> None:
        given = earlier.sources if isinstance(earlier, Result) else earlier
        sent = [source.raw if isinstance(source, Source) else source for source in given]
        if not all(isinstance(source, dict) and type(source.get("sourceId")) is int for source in sent):
            raise UsageError("earlier= takes a Result, its sources, or their `raw` dicts")
        self.sources = self.sources | {source["sourceId"]: source for source in sent}
        self.known_from_start |= not isinstance(earlier, Result) or (
            earlier.status.whole and earlier.info.knows_all_sources
        )


class Threads:
    """Holds the `most` threads that were used last, each whole or not at all."""

    def __init__(self, most: int) -> None:
        self._most = max(most, 0)
        self._threads: OrderedDict[str, _Thread] = OrderedDict()

    def follow(
        self, thread_id: str | None, earlier: Earlier | None, info: StreamInfo, open: Callable[[StreamInfo], Stream]
    ) -> Stream:
        """Open a stream that knows its thread's sources, and learn its own when it has stopped."""
        thread = _Thread()
        if thread_id is not None:
            thread = self._touch(thread_id, thread)
            if earlier is not None:
                thread.learn(earlier)
            info = attrs.evolve(
                info,
                ids=Ids(thread_id=thread_id),
                sources=tuple(thread.sources.values()),
                knows_all_sources=thread.known_from_start and not thread.unfinished,
            )
        stream = open(info)
        thread.unfinished += 1
        stream.when_done(partial(self._remember, thread))
        return stream

    def _remember(self, thread: _Thread, result: Result) -> None:
        thread.unfinished -= result.status.whole or result.info.taken is False
        thread.learn(result)
        if result.thread_id and (kept := self._touch(result.thread_id, thread)) is not thread:
            kept.learn(result)  # a follow-up was asked before this answer had named its thread to us

    def _touch(self, thread_id: str, if_unknown: _Thread) -> _Thread:
        self._threads[thread_id] = thread = self._threads.pop(thread_id, if_unknown)
        while len(self._threads) > self._most:
            self._threads.popitem(last=False)
        return thread
