"""Base classes that give a client its batch method."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, Self, Unpack, cast

import attrs
import reactivex
from reactivex import Observable

from ssepipe.batch.columns import Columns
from ssepipe.batch.files import FileOptions
from ssepipe.batch.held_sinks import Into, sinks_for
from ssepipe.batch.progress import Progress
from ssepipe.batch.results import Results
from ssepipe.batch.rows import Input, Row, Rows
from ssepipe.batch.runner import Runner
from ssepipe.batch.throttle import Throttle, ThrottledTransport
from ssepipe.clients.base import AskOptions, Client, ClientOptions, fingerprint
from ssepipe.operators.dialects import Dialect
from ssepipe.operators.errors import Failed, StreamError, UsageError
from ssepipe.operators.info import Ids, StreamInfo
from ssepipe.operators.request import Request
from ssepipe.recipe import Recipe
from ssepipe.stream import Stream

QUESTION_NAMES = ("question", "questions", "prompt", "prompts", "query", "queries", "text")
RUN_NAMES = ("run id", "run ids", "runid", "run", "runs")


class _Batching(Client):
    # The latest batch that has ended, however it did. After Ctrl-C, this holds what had finished.
    last_batch: Results | None = None

    def __init__(self, **options: Unpack[ClientOptions]) -> None:
        super().__init__(**options)
        self._runners: set[Runner] = set()

    async def aclose(self) -> None:
        """Stop the batches and streams that are still running."""
        for runner in list(self._runners):
            runner.close()
        await super().aclose()

    async def _run_batch(
        self,
        given: Input,
        columns: Columns,
        open_stream: Callable[[Self, Row, dict[str, Any]], Stream],
        options: dict[str, Any],
        *,
        concurrency: int,
        into: Into,
        progress: bool,
        durable: bool,
    ) -> Results:
        if isinstance(concurrency, bool) or not hasattr(concurrency, "__index__") or concurrency < 1:
            raise UsageError("concurrency= takes a whole number from 1 up")
        if "key" in options:
            raise UsageError("a batch makes its own keys: give the rows ids instead of passing key=")
        file_options = {name: options.pop(name) for name in FileOptions.__annotations__ if name in options}
        rows = await Rows.of(given, columns, cast(FileOptions, file_options))
        labels: Mapping[str, Any] = options.pop("labels", None) or {}

        throttle, client = Throttle(self.retry), copy.copy(self)
        client.transport = ThrottledTransport(**attrs.asdict(self.transport, recurse=False), throttle=throttle)
        runner = Runner(
            rows,
            lambda row: open_stream(client, row, {**options, "labels": {**labels, **row.labels}}),
            sinks=sinks_for(into, given),
            concurrency=concurrency,
            throttle=throttle,
            progress=Progress(rows.total, throttle, shown=progress),
            durable=durable,
        )
        self._runners.add(runner)
        try:
            await runner.run()
        except StreamError as error:
            error.results = runner.results
            raise
        finally:
            self._runners.remove(runner)
            results = runner.results
            if results or not results.stopped:  # a mistyped call must not cost the rows of the one before
                self.last_batch = results
        return results


class _RowKey(str):
    """A key that `open` completes with the request."""


class AsksMany(_Batching):
    """Adds `ask_many` to a client that has `ask(question, **options)`."""

    async def ask_many(
        self,
        questions: Input,
        *,
        concurrency: int = 8,
        into: Into = None,
        again: bool = False,
        column: str | None = None,
        id_column: str | None = None,
        progress: bool = True,
        **options: Any,
    ) -> Results:
        """Ask each question, and return one `Result` for each in input order, whole or not.

        `questions` is a list, an iterator, a data frame, or the path of a CSV, XLSX, JSONL or text file. If `into`
        has a store, a rerun asks only what was never asked and, with `again=True`, what failed or is incomplete.
        Files take `encoding=`, `separator=`, `sheet=` and `header=`. Other options go to `ask`.

        A refused key or a failing sink stops the batch. The error's `results` has the rows so far, and so has
        `last_batch`, also after Ctrl-C.
        """
        return await self._run_batch(
            questions,
            Columns(QUESTION_NAMES, column, id_column),
            _ask,
            {**options, "again": again},
            concurrency=concurrency,
            into=into,
            progress=progress,
            durable=False,
        )

    def open(
        self,
        request: Request,
        dialect: Dialect,
        info: StreamInfo | None = None,
        *,
        source: Observable[bytes] | None = None,
        **options: Unpack[AskOptions],
    ) -> Stream:
        """The stream that `request` opens. `source` replaces the plain way of sending it."""
        if isinstance(key := options.get("key"), _RowKey):
            # With the address, or a store would pass one endpoint's answers off as another's.
            asked = info.fingerprint if info else request.json
            options["key"] = fingerprint([key, dialect.name, str(request.url), asked])
        return super().open(request, dialect, info, source=source, **options)


class RunsMany(_Batching):
    """Adds `run_many` to a client that has `run(run_id, **options)`."""

    async def run_many(
        self,
        run_ids: Input,
        *,
        concurrency: int = 32,
        into: Into = None,
        column: str | None = None,
        id_column: str | None = None,
        progress: bool = True,
        **options: Any,
    ) -> Results:
        """Follow each run to its end. It takes and returns what `ask_many` does, with run ids for questions."""
        return await self._run_batch(
            run_ids,
            Columns(RUN_NAMES, column, id_column),
            _Attacher().attach,
            options,
            concurrency=concurrency,
            into=into,
            progress=progress,
            durable=True,
        )


def _ask(client: Any, row: Row, options: dict[str, Any]) -> Stream:
    if row.subject is None:
        return _unsent(row, "the row has no question", options)
    stream: Stream = client.ask(row.subject, key=_RowKey(_name(row)), **options)
    return stream


class _Attacher:
    def __init__(self) -> None:
        self._times: dict[str, int] = {}

    def attach(self, client: Any, row: Row, options: dict[str, Any]) -> Stream:
        if row.subject is None:
            return _unsent(row, "the row has no run id", options)
        run_id = row.subject.strip()
        # A run is stored under its id, as it is outside a batch. A repeat is a row, and so a stream, of its own.
        times = self._times[run_id] = self._times.get(run_id, 0) + 1
        try:
            stream: Stream = client.run(run_id, key=run_id if times == 1 else f"{run_id}#{times}", **options)
        except UsageError as error:
            return _unsent(row, error.cause, options, Ids(run_id=run_id))
        return stream


def _name(row: Row) -> str:
    return fingerprint([row.digest, row.repeat])


def _unsent(row: Row, why: str, options: dict[str, Any], ids: Ids = Ids()) -> Stream:
    """A stream that fails at once, so that the row is in the sinks too."""
    info = StreamInfo(stream_id=_name(row), labels=options["labels"], ids=ids)
    recipe = Recipe(source=reactivex.throw(Failed(why)), dialect=None, info=info)
    return Stream(recipe, keep_chunks=options.get("keep_chunks", False))
