"""Finds each question's own answer in a store, however the rows were reordered, chosen or read since."""

import contextlib
import json
import re
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from itertools import islice
from typing import Any

import attrs

from ssepipe.batch.columns import is_id, is_repeat
from ssepipe.batch.design import ARM, TURN, Question
from ssepipe.batch.keys import Asked
from ssepipe.batch.rows import as_text
from ssepipe.operators.values.errors import UsageError
from ssepipe.operators.values.info import StreamInfo, fingerprint
from ssepipe.sinks.tables.values import Type, cell

_MISSING = {"", "na", "n/a", "nan", "nat", "<na>", "none", "null", "#n/a"}  # as data frame libraries read them
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.ASCII)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_MOST_COMPARED = 8  # answers that an edited row is compared with, for each way of looking it up
_MOST_DELETED = 3  # of identical rows, whose numbers are then missing

_Shape = tuple[tuple[str, ...], str | None]  # the names of an answer's labels, and that of its id


def comparable(value: Any) -> object:
    """What a label says, whichever library read it: "001" is 1, and "2020-01-02" is that day's midnight."""
    if not isinstance(value, str | int | float | None):
        value = json.loads(cell(Type.JSON, value))  # as it comes back from a store
    text = json.dumps(value, sort_keys=True) if isinstance(value, list | dict) else str(value).strip()
    word = text.lower()
    if _NUMBER.fullmatch(word):
        return Decimal(word)
    if _DATE.match(text):
        with contextlib.suppress(ValueError):
            return datetime.fromisoformat(text)
    return None if word in _MISSING else word if word in ("true", "false") else " ".join(text.split())


def _wording(question: str) -> str:
    """Without what depends on how a file was read."""
    return question.strip().replace("\r\n", "\n").replace("\xa0", " ").replace("m²", "m2").replace("m³", "m3")


@attrs.frozen(eq=False, repr=False)
class Answer:
    info: StreamInfo
    id_name: str | None
    labels: dict[str, object]

    @classmethod
    def of(cls, info: StreamInfo, id_name: str | None = None) -> "Answer":
        ids = (name for name in info.id_labels if name not in ("index", ARM, TURN) and not is_repeat(name))
        return cls(info, id_name or next(ids, None), {name: comparable(value) for name, value in info.labels.items()})


@attrs.define(eq=False, repr=False)
class Search:
    """A question that is looked for, with the request for each wording of it that is stored. Its own is first."""

    question: Question
    requests: dict[str, Asked]
    labels: dict[str, object]
    found: Answer | None = None
    wording: str = ""  # of what was found

    @property
    def own_id(self) -> str:
        return next(iter(self.requests.values())).stream_id(self.question.digest, self.question.occurrence)

    def wanted(self, shape: _Shape, agreeing: Collection[str]) -> dict[str, object]:
        """The labels that an answer of this shape must have. Those that only one side has decide nothing."""
        (names, id_name), question = shape, self.question
        deciding = {*agreeing, *question.identity, id_name}
        wanted = {name: self.labels[name] for name in names if name in deciding and name in self.labels}
        if id_name and id_name not in wanted and (own := question.row.id_name) and own not in names:
            wanted[id_name] = self.labels.get(own)  # the id column has another name now
        return wanted

    def changed(self, answer: Answer) -> list[str]:
        return [name for name, value in self.labels.items() if answer.labels.get(name, value) != value]


class _Pool:
    """The stored answers to one request, indexed by whichever labels they are looked up by."""

    def __init__(self, answers: Iterable[Answer]) -> None:
        self._shapes: defaultdict[_Shape, list[Answer]] = defaultdict(list)
        self._indexes: dict[tuple[_Shape, tuple[str, ...]], defaultdict[tuple[object, ...], deque[Answer]]] = {}
        for answer in answers:
            self._shapes[tuple(answer.labels), answer.id_name].append(answer)

    def fitting(self, search: Search, agreeing: Collection[str]) -> Iterator[deque[Answer]]:
        """Those that share the most labels with the question come first."""
        wishes = [(shape, search.wanted(shape, agreeing)) for shape in self._shapes]
        for shape, wanted in sorted(wishes, key=lambda wish: -len(wish[1])):
            if (index := self._indexes.get((shape, tuple(wanted)))) is None:
                index = self._indexes[shape, tuple(wanted)] = defaultdict(deque)
                for answer in self._shapes[shape]:
                    index[tuple(map(answer.labels.get, wanted))].append(answer)
            yield index.get(tuple(wanted.values()), deque())


class StoredAnswers:
    """What a batch's stores held when it began. Each answer is given to one question at most."""

    def __init__(self, infos: Mapping[str, StreamInfo]) -> None:
        self.infos = infos
        self._by_request: defaultdict[str | None, list[StreamInfo]] = defaultdict(list)
        self._wordings: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._pools: dict[Asked, _Pool] = {}
        self._claimed: set[str] = set()
        self._last_in_thread: dict[str, StreamInfo] = {}
        for info in sorted(infos.values(), key=lambda info: (info.started_at or 0, info.stream_id)):
            self._by_request[info.fingerprint].append(info)
            if info.ids.thread_id and info.taken is not False:
                self._last_in_thread[info.ids.thread_id] = info
            if info.question:
                self._wordings[_wording(info.question)][info.question] = None

    def wordings(self, question: str) -> list[str]:
        return list({question: None, **self._wordings.get(_wording(question), {})})

    def has_gone_on_after(self, turn: StreamInfo) -> bool:
        """Whether its thread has a later answer."""
        last = self._last_in_thread.get(turn.ids.thread_id or "", turn)
        return last.stream_id != turn.stream_id and (last.started_at or 0) > (turn.started_at or 0)

    def match(self, searches: list[Search]) -> None:
        """The surest matches are made first, so that no row takes what is another's."""
        for search in searches:
            if (info := self.infos.get(search.own_id)) and not search.changed(answer := Answer.of(info)):
                self._claim(search, answer, next(iter(search.requests)))
        for search in searches:
            if not search.found and (first := next(self._free(search, search.labels), None)):
                self._claim(search, *first)
        left = [search for search in searches if not search.found]
        alike = Counter(map(_kin, left))
        for search in sorted(left, key=lambda s: [len(s.changed(answer)) for answer, _ in self._nearest(s)[:1]]):
            self._match_edited(search, alike[_kin(search)])
            alike[_kin(search)] -= 1

    def _nearest(self, search: Search) -> list[tuple[Answer, str]]:
        """The free answers with the fewest other labels first."""
        free, own_id = dict(islice(self._free(search, ()), _MOST_COMPARED)), search.own_id
        if len(free) == _MOST_COMPARED:  # too many to compare with all: look up by all labels but one, and by each
            for name in search.labels:
                for agreeing in (search.labels.keys() - {name}, {name}):
                    free.update(islice(self._free(search, agreeing), _MOST_COMPARED))
        if not free and own_id in self.infos and own_id not in self._claimed:
            answer = Answer.of(self.infos[own_id])  # its labels no longer show what its id was made of
            if not set(search.changed(answer)).intersection(search.question.identity):
                free[answer] = next(iter(search.requests))
        return sorted(free.items(), key=lambda pair: (len(search.changed(pair[0])), pair[0].info.stream_id != own_id))

    def _match_edited(self, search: Search, alike: int) -> None:
        """`alike` counts the rows that are yet to be matched with the same answers, this one included."""
        free = self._nearest(search)
        if len(free) > alike:
            best, second = free[0][0], free[1][0]
            differ = [name for name in search.changed(best) if best.labels[name] != second.labels.get(name)]
            differ = [name for name in differ if name not in search.question.declared]
            if differ and len(search.changed(best)) == len(search.changed(second)):
                raise UsageError(
                    f"{search.question.row.name} could be a new row or any of several stored ones that differ only in "
                    f"{differ[0]!r}: give such rows ids of their own, or pass them all"
                )
        if free:
            self._claim(search, *free[0])

    def _free(self, search: Search, agreeing: Collection[str]) -> Iterator[tuple[Answer, str]]:
        """The unclaimed answers, with their wording, that have the question's identity and these of its labels."""
        for wording, asked in search.requests.items():
            if asked.fingerprint not in self._by_request:
                continue
            if asked not in self._pools:
                self._pools[asked] = _Pool(_answers_to(asked, wording, self._by_request[asked.fingerprint]))
            for answers in self._pools[asked].fitting(search, agreeing):
                while answers and answers[0].info.stream_id in self._claimed:
                    answers.popleft()
                yield from ((answer, wording) for answer in answers if answer.info.stream_id not in self._claimed)

    def _claim(self, search: Search, answer: Answer, wording: str) -> None:
        search.found, search.wording = answer, wording
        self._claimed.add(answer.info.stream_id)


def _kin(search: Search) -> object:
    return next(iter(search.requests.values())), tuple(map(search.labels.get, search.question.identity))


def _answers_to(asked: Asked, question: str, infos: list[StreamInfo]) -> Iterator[Answer]:
    """Those of a batch, from this endpoint."""
    infos = [info for info in infos if info.dialect == asked.dialect.name]
    id_names = _id_names(asked, question, [info for info in infos if info.endpoint is None])
    for info in infos:
        if info.endpoint == asked.endpoint or info.stream_id in id_names:
            yield Answer.of(info, id_names.get(info.stream_id))


def _id_names(asked: Asked, question: str, infos: list[StreamInfo]) -> dict[str, str | None]:
    """Format 1 notes neither the endpoint nor the id column. Making the stream id again proves both."""
    unproven = {info.stream_id for info in infos}
    proven: dict[str, str | None] = {}
    cells = Counter((name, as_text(value)) for info in infos for name, value in info.labels.items())
    guesses = sorted(cells.items(), key=lambda guess: not is_id(guess[0][0]))
    for (name, row_id), count in [((None, None), len(infos)), *guesses]:
        digest = fingerprint([row_id, question])
        for occurrence in range(count + _MOST_DELETED):
            if not unproven:
                return proven
            if (stream_id := asked.stream_id(digest, occurrence)) in unproven:
                unproven.remove(stream_id)
                proven[stream_id] = name
    return proven
