"""Each frame or chunk once, however often it is sent."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import attrs
from reactivex import compose

from ssepipe.operators.answer.citations.keeper import CitationKeeper
from ssepipe.operators.chunks import Chunk, Event, Origin, Restarted, Start, TextDelta
from ssepipe.operators.core.context import Context
from ssepipe.operators.core.frame import Frame
from ssepipe.operators.core.notices import HalfCharacter, Notice, ReadingFile, Responded, Restoring
from ssepipe.operators.core.stage import Stage, Transparent, lift, own_on_next
from ssepipe.operators.mend_characters import Mender
from ssepipe.operators.protocol import registry
from ssepipe.operators.protocol.dialect import Dialect
from ssepipe.operators.state.identity import another_answer
from ssepipe.operators.state.progress import Progress
from ssepipe.operators.state.request_state import RequestEvent
from ssepipe.operators.translate import Translation
from ssepipe.operators.values.errors import StreamError, UsageError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.limits import LIMITS, Limits

T = TypeVar("T")


class Deduper(Stage[Any, Any]):
    """Lets new items through, and keeps a `Progress` up to date with them and with the notices.

    With `repeats_frames`, frames that are repeats pass too, as in a browser. It has to translate another protocol's
    events to find the end; with `translates`, it passes those chunks on in their place, and has split characters
    mended. `log` gets the events, for as long as it returns True.
    """

    __slots__ = (
        "_origin", "_progress", "_reading_file", "_repeats_frames", "_stored_at", "_translates", "_translation",
        "finished", "log",
    )  # fmt: skip
    on_next = own_on_next()

    def __init__(self, progress: Progress, *, repeats_frames: bool = False, translates: bool = False) -> None:
        self._progress, self._repeats_frames, self._translates = progress, repeats_frames, translates
        self.log: Callable[[list[Any]], bool] | None = None
        self.finished = False
        self._origin = Origin(progress)
        self._translation = Translation()
        self._stored_at: float | None = None
        self._reading_file = False

    def start(self, context: Context) -> Context:
        if context.connection and self._progress.drops_repeats:
            raise UsageError("put dedupe_by_cursor() after reconnect_on_eof(), or it forgets all at each reconnect")
        return attrs.evolve(context, progress=self._progress)

    def feed(self, items: list[Any], out: list[Any]) -> None:
        progress, first = self._progress, items[0]
        progress.received_at = self._stored_at or time.time()
        writing_id = (
            None if progress.delivered.catching_up or not progress.drops_repeats else progress.evidence.writing_id
        )
        for item in items:
            if type(item) is not TextDelta or item.id != writing_id:
                writing_id = None
                break
        try:
            if writing_id is not None:
                progress.delivered.admit(items, out)  # as in most reads, a part only goes on, which proves nothing new
            elif not isinstance(first, Chunk):
                self._admit_frames(items, out)
            elif first.origin and first.origin.progress is not progress:  # as of a client's stream: deduped already
                out += items
            else:
                self._admit_chunks(items, out)
        finally:
            if self.log and out and not self.log(out.copy()):
                self.log = None
            if progress.dialect.translator and out and isinstance(first, Chunk):
                self._translate(out)
        if writing_id is None and progress.evidence.ending.over:
            self._finish_if_live()

    def hear(self, notice: Notice, out: list[Any]) -> None:
        if isinstance(notice, Restoring):
            self._stored_at = notice.received_at
        elif isinstance(notice, HalfCharacter) and self._translates and not isinstance(self._receiver, Mender):
            self.insert(Mender())  # not sooner, since few streams need it
        elif isinstance(notice, ReadingFile):
            self._reading_file = True
            self._progress.note(RequestEvent.ACCEPTED)
        elif isinstance(notice, Responded) and notice.afresh and self._progress.delivered.count:
            self.feed([Restarted("the question was asked again", origin=self._origin)], out)
        self._progress.hear(notice)
        if self._progress.ending.over:
            self._finish_if_live()

    def end(self, error: Exception | None, out: list[Any]) -> Exception | None:
        self._progress.close(error)
        if isinstance(error, StreamError) and error.origin is None:
            error.origin = self._origin
        return error

    def complete(self) -> None:
        with self._progress.telling_completion():
            super().complete()

    def _translate(self, events: list[Chunk]) -> None:
        chunks: list[Chunk] = []
        try:
            self._translation.feed(events, chunks)
        finally:
            in_answer = self._progress.weigh(chunks)
            if self._translates:
                events[:] = chunks[:in_answer]

    def _finish_if_live(self) -> None:
        self.finished = self._progress.drops_repeats and not self._reading_file and self._stored_at is None

    def _admit_frames(self, frames: list[Frame], out: list[Frame]) -> None:
        if not isinstance(frames[0], Frame):
            raise UsageError(f"reconnecting and deduping need frames or chunks, not {type(frames[0]).__name__}")
        fresh: list[Frame] = []
        self._progress.delivered.admit(frames, fresh)
        self._progress.delivered.empty += sum(not frame.has_data for frame in fresh)
        out += frames if self._repeats_frames else fresh

    def _admit_chunks(self, chunks: list[Chunk], out: list[Chunk]) -> None:
        """Chunks that name the answer are looked at even if they are about to be dropped as repeats."""
        start, naming = 0, {Start.type, Restarted.type, *self._progress.dialect.openers}
        if naming.isdisjoint([chunk.type for chunk in chunks if type(chunk) is not TextDelta]):
            self._admit_run(chunks, out)
            return
        for at, chunk in enumerate(chunks):
            if chunk.type in naming:
                self._admit_run(chunks[start:at], out)
                if self._progress.ending.over:
                    self._finish_if_live()
                if self.finished:
                    return
                self._identify(chunk, out)
                start = at + (type(chunk) is Restarted)
        self._admit_run(chunks[start:], out)

    def _identify(self, chunk: Chunk, out: list[Chunk]) -> None:
        progress, in_store = self._progress, self._stored_at is not None
        if type(chunk) is Restarted:
            progress.withdraw(in_store=in_store)
            out.append(chunk)
        elif chunk.type in progress.dialect.openers and not in_store:  # a log was checked when it was written
            progress.learn(progress.dialect.ids_in(chunk), compare=True)
        if type(chunk) is Start:
            progress.message_ids.next_must_match |= progress.dialect.starts_once
            progress.message_ids.see(chunk.message_id)
            started = progress.dialect.starts_once and progress.evidence.types[Start.type]
            if started and not (progress.delivered.catching_up or progress.ending.over):
                self._identify(Restarted("the answer started again", origin=chunk.origin), out)
                progress.message_ids.see(chunk.message_id)

    def _admit_run(self, chunks: list[Chunk], out: list[Chunk]) -> None:
        if not chunks:
            return
        progress = self._progress
        fresh: list[Chunk] = []
        try:
            progress.delivered.admit(chunks, fresh)
        finally:  # what came before a fault did arrive
            was_over = progress.evidence.ending.over
            if fresh and type(fresh[0]) is Restarted and not was_over:
                progress.replace_evidence()
            in_answer = 0 if was_over else progress.weigh(fresh)
            if not progress.drops_repeats:
                progress.evidence.repeats_passed |= fresh != chunks and not was_over
                out += chunks
            else:
                out += fresh if in_answer == len(fresh) or self._stored_at else fresh[:in_answer]
        if self._reading_file and any(type(chunk) in (TextDelta, Event, Restarted) for chunk in fresh[in_answer:]):
            raise another_answer("more follows its end")


def dedupe_by_cursor(
    dialect: Dialect | str | None = None, *, after: int | None = None, limits: Limits = LIMITS
) -> Transparent:
    """Drop frames or chunks that were already delivered, and complete at the end of the answer.

    Only a proven repeat is dropped. Where the dialect promises ordered cursors, or with `after`, only a higher cursor
    is new. Elsewhere a repeat has the id and the data of an event from an earlier connection. A replay from the
    start is dropped while it matches, and replaces the answer, after a `Restarted`, if it differs.

    Args:
        dialect: Needed only without `decode`, which tells its own.
        after: A cursor up to which everything counts as delivered. The `Result` then lacks its beginning.
        limits: Its `dedupe_window` applies.
    """
    chosen = registry.named(dialect)
    dedupe = lift(lambda: Deduper(Progress(chosen, StreamInfo(after=after), limits=limits)))
    return compose(dedupe, lift(CitationKeeper))
