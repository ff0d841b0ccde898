"""Checks a batch's arguments, and puts its parts together."""

import asyncio
import copy
import inspect
import logging
import os
from collections.abc import AsyncIterable, Callable
from typing import Any, cast

import attrs

from ssepipe.batch.columns import QUESTION_NAMES, RUN_NAMES, Columns
from ssepipe.batch.design import Design, require_count
from ssepipe.batch.dry_run import DryRun
from ssepipe.batch.files import FileOptions
from ssepipe.batch.matching import StoredAnswers
from ssepipe.batch.progress import Progress
from ssepipe.batch.rows import Input, Rows
from ssepipe.batch.runner import Runner
from ssepipe.batch.runs import Runs
from ssepipe.batch.steps import Steps
from ssepipe.batch.study import Study
from ssepipe.batch.throttle import Throttle
from ssepipe.batch.transport import BatchTransport, Outage
from ssepipe.operators.answer.result import Result
from ssepipe.operators.dialects import Dialect
from ssepipe.operators.values.errors import UsageError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.sinks.base import is_store
from ssepipe.sinks.held import sinks_of, targets_of
from ssepipe.sinks.stores.store import Store
from ssepipe.sinks.writing.writer import sink_error

_log = logging.getLogger("ssepipe")
_DESIGN_OPTIONS = ("repeats", "arms", "case_column", "option_columns")


class Plan:
    """It takes its own options out of `options`, and the rest go to every `ask` or `run`.

    Without `keeps_results`, the runner is for `as_completed`, and remembers no more than a store makes necessary.
    """

    def __init__(self, client: Any, given: Input, options: dict[str, Any], *, keeps_results: bool = True) -> None:
        if "key" in options:
            raise UsageError("a batch makes its own keys: give the rows ids instead of passing key=")
        self._given, self._options, self._keeps_results = given, options, keeps_results
        self._concurrency = options.pop("concurrency")
        require_count("concurrency", self._concurrency)
        self._shown = options.pop("progress", keeps_results)
        self._into = options.pop("into", None)
        self._sinks = sinks_of(self._into, given)
        self._stores = [sink for sink in self._sinks if is_store(sink)]
        self._listable = [store for store in self._stores if isinstance(store, Store)]
        self._throttle, self._outage = Throttle(client.retry), Outage(client.retry.most_attempts)
        self._client = copy.copy(client)
        self._client.transport = BatchTransport(
            **attrs.asdict(client.transport, recurse=False), throttle=self._throttle, outage=self._outage
        )

    async def runs(self) -> Runner:
        rows = await self._rows(RUN_NAMES)
        workers = self._options.pop("workers", False)
        runs = Runs(self._client, self._options, workers=workers, numbered=self._keeps_results)
        total = None if rows.all is None else len(rows.all)
        return self._runner((runs.steps(row) async for row in rows), rows, total, durable=True)

    async def questions(self) -> Runner:
        rows = await self._rows(QUESTION_NAMES)
        if not self._stores and any(isinstance(target, str | os.PathLike) for target in targets_of(self._into)):
            _log.warning("a rerun would ask every question again: also write to a store, such as answers.sqlite")
        study, _ = await self._study(rows)
        return self._runner((study.steps(case) async for case in study.cases(rows)), rows, study.total, durable=False)

    async def dry_run(self, load: Callable[..., Result]) -> DryRun:
        if self._listable != self._stores:
            raise UsageError("a dry run can read only SQLite, DuckDB, PostgreSQL and JSONL stores")
        rows = await self._rows(QUESTION_NAMES)
        study, holders = await self._study(rows)

        def stored(stream_id: str, dialect: Dialect) -> Result:
            return load(holders[stream_id], stream_id, dialect=dialect)

        return await study.dry_run(rows, stored, again=self._options.get("again", False))

    async def _rows(self, usual_names: tuple[str, ...]) -> Rows:
        columns = Columns(usual_names, self._options.pop("column", None), self._options.pop("id_column", None))
        return await Rows.of(self._given, columns, cast(FileOptions, self._take(FileOptions.__annotations__)))

    async def _study(self, rows: Rows) -> tuple[Study, dict[str, Store]]:
        """With the store that holds each stream."""
        relabel, labels = self._options.pop("relabel", False), self._options.pop("labels", None) or {}
        parameters = inspect.signature(self._client.ask).parameters.values()
        names = {parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY}
        design = Design(**self._take(_DESIGN_OPTIONS), options=self._options, labels=labels, option_names=names)
        infos: dict[str, StreamInfo] = {}
        holders: dict[str, Store] = {}
        for store in self._listable:
            for info in await asyncio.to_thread(_streams, store):
                if info.stream_id not in infos or _reach(info) > _reach(infos[info.stream_id]):
                    infos[info.stream_id], holders[info.stream_id] = info, store
        stored = StoredAnswers(infos) if self._listable else None
        numbered = self._keeps_results or bool(self._stores)
        study = Study(self._client, design, stored, relabel=relabel, numbered=numbered)
        await study.check(rows)
        return study, holders

    def _take(self, names: Any) -> dict[str, Any]:
        return {name: self._options.pop(name) for name in names if name in self._options}

    def _runner(self, work: AsyncIterable[Steps], rows: Rows, total: int | None, *, durable: bool) -> Runner:
        return Runner(
            work,
            sinks=self._sinks,
            concurrency=self._concurrency,
            throttle=self._throttle,
            progress=Progress(total, self._throttle, self._outage, shown=self._shown),
            durable=durable,
            index=rows.index,
        )


def _streams(store: Store) -> list[StreamInfo]:
    try:
        return store.streams()
    except Exception as error:
        raise sink_error(store, error) from error


def _reach(info: StreamInfo) -> tuple[bool, bool]:
    return bool(info.status and info.status.whole), info.taken is not False
