"""A batch of questions: the stream for each, or the count of what would be sent."""

import asyncio
import logging
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, Protocol

import attrs

from ssepipe.batch.design import Case, Design, Question
from ssepipe.batch.dry_run import DryRun
from ssepipe.batch.keys import Asked, RowKey
from ssepipe.batch.matching import Search, StoredAnswers, comparable
from ssepipe.batch.rows import Rows
from ssepipe.batch.steps import Step, Steps, unsent
from ssepipe.operators.answer.result import Result
from ssepipe.operators.dialects import Dialect
from ssepipe.operators.values.errors import UsageError
from ssepipe.operators.values.info import StreamInfo, fingerprint
from ssepipe.stream.stream import Stream

_log = logging.getLogger("ssepipe")


class Asker(Protocol):
    def ask(self, question: str, **options: Any) -> Stream: ...
    def follow_up_options(self, result: Result, options: Mapping[str, Any]) -> dict[str, Any]: ...


class Study:
    """`stored` is None if there is no store that can be listed. Without `numbered`, stream ids are random."""

    def __init__(
        self, client: Asker, design: Design, stored: StoredAnswers | None, *, relabel: bool, numbered: bool
    ) -> None:
        self._client, self._design, self._stored = client, design, stored
        self._relabel, self._numbered = relabel, numbered
        self._occurrences: Counter[str] = Counter()
        self._found: dict[Question, Search] = {}
        self._edited: set[str] = set()
        self._checked: list[Case] | None = None
        self.total: int | None = None

    async def check(self, rows: Rows) -> None:
        """Do all that can be done before anything is sent, so that a mistake costs nothing."""
        if rows.all is None and self._design.case_column is None:
            return
        threads = self._design.threads([row async for row in rows])
        self._checked = await self._prepare([case for thread in threads for case in self._design.cases(thread)])
        self.total = sum(map(len, self._checked))

    async def cases(self, rows: Rows) -> AsyncIterator[Case]:
        if self._checked is not None:
            for case in self._checked:
                yield case
            return
        async for row in rows:
            for case in await self._prepare(list(self._design.cases([row]))):
                yield case

    def steps(self, case: Case) -> Steps:
        result = yield self._step(case[0])
        obstacle = None
        for before, question in pairwise(case):
            if obstacle := obstacle or self._follow(question, before, result):
                yield Step(self._unsent(question, f"it was not asked: {obstacle}"), question.order, is_placeholder=True)
            else:
                result = yield self._step(question)

    async def dry_run(self, rows: Rows, load: Callable[[str, Dialect], Result], *, again: bool) -> DryRun:
        counts: Counter[str] = Counter()
        async for case in self.cases(rows):
            for turn, question in enumerate(case, 1):
                search, later = self._found.pop(question, None), len(case) - turn
                info = search.found.info if search and search.found else None
                if question.text is None:
                    counts["skipped"] += 1 + later
                elif search is None or info is None or info.taken is False:
                    counts["to_send"] += 1 + later
                elif not (info.status and info.status.whole):
                    counts.update({"to_send": 1 + later} if again else {"stored": 1, "not_whole": 1, "skipped": later})
                else:
                    counts["stored"] += 1
                    if later:
                        result = await asyncio.to_thread(load, info.stream_id, search.requests[search.wording].dialect)
                        if not self._follow(case[turn], question, result):
                            continue
                    counts["skipped"] += later
                break
        return DryRun(**counts)

    async def _prepare(self, cases: list[Case]) -> list[Case]:
        for case in cases:
            if case[1:] and not hasattr(self._client, "follow_up_options"):
                raise UsageError("this client cannot ask several turns: it needs the method follow_up_options")
            for question in case:
                self._number(question)
        searches: list[Search] = []
        requests: dict[tuple[int, ...], dict[str, Asked]] = {}
        for number, (question, *_) in enumerate(cases, 1):
            if question.text is not None and self._stored and self._stored.infos:
                if (row_and_arm := question.order[:2]) not in requests:  # repeats make the same request
                    requests[row_and_arm] = self._requests(question)
                searches.append(_search(question, requests[row_and_arm]))
            if not number % 256:
                await asyncio.sleep(0)
        self._match(searches)
        return cases

    def _number(self, question: Question) -> None:
        row, parts = question.row, [question.row.id, question.text]
        if self._stored:  # so that calls that run side by side, each with other rows or labels, share no stream id
            names = [*question.identity, *question.declared]
            parts += [str(question.labels.get(name)) for name in names if name != row.id_name]
        question.digest = fingerprint(parts) if self._numbered else uuid.uuid4().hex
        question.occurrence = self._next_occurrence(question) if self._numbered else 0

    def _next_occurrence(self, question: Question) -> int:
        self._occurrences[question.digest] += 1
        return self._occurrences[question.digest] - 1

    def _follow(self, question: Question, before: Question, result: Result) -> str | None:
        """Make `question` a follow-up to `result`, or say why it cannot be one."""
        if not result.status.whole:
            return "an earlier turn has no whole answer"
        try:
            carried = self._client.follow_up_options(result, before.options | before.carried)
        except UsageError as error:
            return error.cause
        # What the client merely handed back must not replace this turn's own options.
        question.carried = {name: value for name, value in carried.items() if value is not before.options.get(name)}
        if question.text is not None and self._stored and self._stored.infos:
            self._match([search := _search(question, self._requests(question))])
            # Where the service keeps the history, an edited turn would be asked after the turns that it replaces.
            in_own_thread = "history" not in carried and "thread_id" not in before.options
            if in_own_thread and not search.found and self._stored.has_gone_on_after(result.info):
                return "its thread has gone on with another question: give the edited case a new id"
        return None

    def _requests(self, question: Question) -> dict[str, Asked]:
        """Making a stream sends nothing, and shows the request."""
        assert self._stored
        keys = [RowKey.of(text, (), lambda _: "") for text in self._stored.wordings(question.text or "")]
        for key in keys:
            self._client.ask(key.question, key=key, **question.options | question.carried)
        return {key.question: key.asked for key in keys}

    def _match(self, searches: Sequence[Search]) -> None:
        if not (self._stored and searches):
            return
        self._stored.match(list(searches))
        for search in searches:
            question = search.question
            if search.found:
                self._found[question] = search
                self._check_labels(search)
            while not search.found and search.own_id in self._stored.infos:
                question.occurrence = self._next_occurrence(question)

    def _check_labels(self, search: Search) -> None:
        assert search.found
        if self._relabel or search.found.info.taken is False:
            return
        for name in search.changed(search.found):
            if search.found.labels[name] is None:
                continue
            if name in search.question.declared:
                raise UsageError(
                    f"the store has answered {search.question.row.name} already, with another value of the label "
                    f"{name!r}, and a label does not make a new question: pass repeats= to ask it several times, "
                    "or relabel=True to give the stored answer the new value"
                )
            if name not in self._edited and name != "index":
                self._edited.add(name)
                _log.warning(
                    "stored answers get new values in the column %r, and are not asked again: "
                    "if those rows are new questions, give them ids of their own",
                    name,
                )

    def _step(self, question: Question) -> Step:
        if question.text is None:
            return Step(self._unsent(question, "the row has no question"), question.order)
        search = self._found.pop(question, None)
        stored = search.found.info if search and search.found else None

        def stream_id(asked: Asked) -> str:
            return stored.stream_id if stored else asked.stream_id(question.digest, question.occurrence)

        key = RowKey.of(search.wording if search else question.text, question.id_labels, stream_id)
        stream = self._client.ask(key.question, key=key, labels=question.labels, **question.options | question.carried)
        return Step(stream, question.order, was_forbidden=bool(stored and "HTTP 403" in (stored.error or "")))

    def _unsent(self, question: Question, why: str) -> Stream:
        info = StreamInfo(stream_id=fingerprint([question.digest, question.occurrence]), question=question.text)
        return unsent(attrs.evolve(info, labels=question.labels, id_labels=question.id_labels), why, question.options)


def _search(question: Question, requests: dict[str, Asked]) -> Search:
    return Search(question, requests, {name: comparable(value) for name, value in question.labels.items()})
