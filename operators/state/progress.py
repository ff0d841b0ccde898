"""How far a stream has got, across its connections. Reconnecting and deduping share one of these."""

import hashlib
from array import array
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from ssepipe.operators import dialects
from ssepipe.operators.chunks import Chunk, DataChunk, Restarted, Start, StartStep, TextDelta
from ssepipe.operators.core.notices import Done, FramingEnded, Notice, Responded, Speaking
from ssepipe.operators.dialects import Dialect
from ssepipe.operators.frame import DONE, Frame
from ssepipe.operators.join_deltas import JoinedPayload
from ssepipe.operators.values.errors import Incomplete, UsageError
from ssepipe.operators.values.info import Ids
from ssepipe.operators.values.limits import LIMITS, Limits


class Position:
    """Lets each item through once. A dialect's `resume` reads `ids`, `cursor`, `count` and `last_event_id`."""

    def __init__(
        self,
        dialect: Dialect | None = None,
        *,
        after: int | None = None,
        ids: Ids = Ids(),
        limits: Limits = LIMITS,
    ) -> None:
        self._chosen = dialect
        self.dialect = dialect or dialects.PLAIN
        self.ids = self.ids_before_asking = ids
        self.accepted = False  # whether the service is known to have taken the opening request
        self.progress = 0  # grows whenever the furthest position so far is passed
        self.unnamed = 0  # plain frames without an id: news, but no position
        self.result_only: Callable[[], bool] = lambda: False  # whether nobody will see single chunks
        self._window = limits.dedupe_window
        self._seen_ids: OrderedDict[bytes, None] = OrderedDict()
        self._sse_id = ""
        self._headers: Any = {}
        self.keeps_repeated_frames = False
        self._furthest = 0
        self._start_over()
        self.cursor = after

    def _start_over(self) -> None:
        self.cursor = None
        self.count = 0  # chunks delivered
        self.ending = self.dialect.ending()
        self._writing: str | None = None
        self._digests = array("q")  # of the chunks delivered, to recognise their replay
        self._replayed: list[Chunk] | None = None  # held back while a replay matches
        self._differs = self._replay_started = False
        self._start: Start | None = None

    @property
    def last_event_id(self) -> str:
        if self.dialect.resumes == "id":
            return self._sse_id
        return "" if self.cursor is None else str(self.cursor)

    @property
    def takes_joined_deltas(self) -> bool:
        return self._replayed is None and self.dialect.resumes != "count" and self.result_only()

    def hear(self, notice: Notice, out: list[Any]) -> None:
        match notice:
            case Speaking() if dialects.should_adopt(notice, self._chosen):
                self._chosen = self.dialect = notice.dialect
                self.ending = self.dialect.ending()
                self.ids = self.ids.filled_from(self._headers, self.dialect.id_headers)
            case Responded(accepted=True):
                if notice.afresh and not notice.deduped:
                    self._deliver([Restarted("the question was asked again")] if self.count else [], out)
                    self.ids, self._furthest = self.ids_before_asking, 0
                self.accepted, self._headers = True, notice.headers
                self.ids = self.ids.filled_from(notice.headers, self.dialect.id_headers)
                if self.dialect.resumes == "start" and self.count and not notice.deduped:
                    self._replayed, self._differs, self._replay_started = [], False, False
            case FramingEnded():
                self._sse_id = notice.last_event_id
            case Done() if self._replayed is None:
                self.ending.see_done()

    def admit(self, items: list[Any], out: list[Any]) -> None:
        """Append the new items to `out`, up to the end of the answer."""
        if isinstance(items[0], Chunk):
            if self._replayed is None:
                self._deliver(items, out)
            else:
                self._catch_up(items, self._replayed, out)
        elif not isinstance(items[0], Frame):
            raise UsageError(f"reconnecting and deduping need frames or chunks, not {type(items[0]).__name__}")
        elif self.dialect.resumes in ("start", "count"):
            raise UsageError(f"the {self.dialect.name} dialect resumes by its chunks: put decode() first")
        else:
            self._admit_frames(items, out)

    def _admit_frames(self, frames: list[Frame], out: list[Frame]) -> None:
        for frame in frames:
            if not frame.raw_id:
                self.unnamed += frame.payload != DONE
            elif self._is_new(frame.raw_id, frame.cursor):
                self.progress += 1
            elif not self.keeps_repeated_frames:
                continue
            out.append(frame)

    def _is_new(self, event_id: bytes, cursor: int | None) -> bool:
        if cursor is not None:
            if self.cursor is not None and cursor <= self.cursor:
                return False
            self.cursor = cursor
            return True
        digest = hashlib.blake2b(event_id, digest_size=16).digest()  # an id may be as long as a frame
        if digest in self._seen_ids:
            return False
        self._seen_ids[digest] = None
        if len(self._seen_ids) > self._window:
            self._seen_ids.popitem(last=False)
        return True

    def _catch_up(self, chunks: list[Chunk], replayed: list[Chunk], out: list[Chunk]) -> None:
        for index, chunk in enumerate(chunks):
            if isinstance(chunk, Start):
                self._check_same_answer(chunk)
                self._replay_started = True
            self._differs = self._differs or hash(chunk.to_json()) != self._digests[len(replayed)]
            replayed.append(chunk)
            if self._differs and self._start and not self._replay_started:
                # Only `start` shows that this is our answer, and the whole of it. Data may come ahead of it.
                if isinstance(chunk, DataChunk | StartStep):
                    continue
                raise Incomplete("the service resumed the answer, but not from its start")
            if self._differs:
                self._deliver([Restarted("the replay differed"), *replayed, *chunks[index + 1 :]], out)
                return
            if len(replayed) == self.count:
                self._replayed = None
                self._deliver(chunks[index + 1 :], out)
                return

    def _deliver(self, chunks: list[Chunk], out: list[Chunk]) -> None:
        by_cursor = self.dialect.resumes in ("cursor", "id")
        furthest = -1 if self.cursor is None else self.cursor
        writing, first = self._writing, len(out)
        for chunk in chunks:
            if by_cursor and (cursor := chunk.cursor) is not None:
                if cursor <= furthest:
                    continue
                furthest = cursor
            if type(chunk) is TextDelta:
                if chunk.id == writing:
                    out.append(chunk)
                    continue
                writing = chunk.id
            else:
                writing = None
                if isinstance(chunk, Start):
                    self._check_same_answer(chunk)
                    if self._start and self.dialect.starts_once:  # a replay, with no sign of its connection
                        out.append(Restarted("the answer started again"))
                        self._start_over()
                        first = len(out)
                    self._start = self._start if self._start and self._start.message_id else chunk
                elif isinstance(chunk, Restarted):
                    self._start_over()
                    furthest, first = -1, len(out) + 1
            out.append(chunk)
            self.ending.see(chunk)
            if self.ending.over:
                break
        self._writing = writing
        if self.dialect.resumes == "start":
            self._remember(out[first:])
        else:
            self.count += len(out) - first
        if furthest >= 0:
            self.cursor = furthest
        reached = furthest + 1 if by_cursor else self.count
        if reached > self._furthest:
            self._furthest = reached
            self.progress += 1

    def _remember(self, chunks: list[Chunk]) -> None:
        payloads: list[bytes] = []
        for chunk in chunks:
            if type(payload := chunk.payload or chunk.to_json()) is JoinedPayload:
                payloads += payload.originals
            else:
                payloads.append(payload)
        self._digests.fromlist(list(map(hash, payloads)))
        self.count = len(self._digests)

    def _check_same_answer(self, start: Start) -> None:
        ours = self._start and self._start.message_id
        if ours and start.message_id and start.message_id != ours:
            raise Incomplete("the service went on with another answer (its messageId differs)")
