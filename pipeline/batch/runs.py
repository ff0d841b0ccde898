"""A batch of runs: the stream of each, and those of its workers."""

from collections import Counter, deque
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol

import attrs

from ssepipe.batch.keys import RunKey
from ssepipe.batch.rows import Row
from ssepipe.batch.steps import Step, Steps, unsent
from ssepipe.operators.answer.result import Result
from ssepipe.operators.values.errors import UsageError
from ssepipe.operators.values.info import Ids, StreamInfo, fingerprint
from ssepipe.stream.stream import Stream


class Follower(Protocol):
    def run(self, run_id: str, **options: Any) -> Stream: ...
    def worker(self, run_id: str, worker_ref: str, **options: Any) -> Stream: ...


class Runs:
    """With `numbered`, a run that is listed again is a stream of its own, so that every row is in the sinks."""

    def __init__(self, client: Follower, options: Mapping[str, Any], *, workers: bool, numbered: bool) -> None:
        self._client, self._options, self._workers, self._numbered = client, options, workers, numbered
        self._times: Counter[str] = Counter()

    def steps(self, row: Row) -> Steps:
        options = {**self._options, "labels": {**(self._options.get("labels") or {}), **row.labels}}
        run_id = (row.subject or "").strip()
        name, times = run_id or fingerprint([row.id, None]), 1
        if self._numbered:
            self._times[name] += 1
            times = self._times[name]
        info = StreamInfo(
            stream_id=name if times == 1 else f"{name}#{times}",
            labels=options["labels"],
            id_labels=row.id_labels,
            ids=Ids(run_id=run_id or None),
        )
        if not run_id:
            yield Step(unsent(info, "the row has no run id", options), (row.place,))
            return
        result = yield Step(_open(partial(self._client.run, run_id), info, options), (row.place,))
        if not self._workers or times > 1:  # a worker's cost must be counted once
            return
        if result.run and result.run.ended:
            options.pop("wait", None)  # its workers have ended too, so silence is only a slow connection
        refs = dict.fromkeys(_worker_refs(result))
        waiting, count = deque(refs), 0
        while waiting:
            ref, count = waiting.popleft(), count + 1
            worker = attrs.evolve(info, stream_id=f"{run_id}/{ref}", parent_id=run_id)
            stream = _open(partial(self._client.worker, run_id, ref), worker, options)
            result = yield Step(stream, (row.place, count), is_extra=True)
            new = dict.fromkeys(ref for ref in _worker_refs(result) if ref not in refs)
            refs |= new
            waiting += new


def _worker_refs(result: Result) -> list[str]:
    return [card.worker_ref for card in result.run.tasks if card.worker_ref] if result.run else []


def _open(attach: Callable[..., Stream], info: StreamInfo, options: Mapping[str, Any]) -> Stream:
    try:
        return attach(key=RunKey.of(info.stream_id, info.id_labels), **options)
    except UsageError as error:  # an id that cannot be part of a URL
        return unsent(info, error.cause, options)
