"""Base classes that give a client its batch methods. The batch machinery is imported with the first batch."""

from __future__ import annotations

import contextlib
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

import attrs
from reactivex import Observable

from ssepipe.batch.keys import RowKey, RunKey
from ssepipe.bridge.blocking import iterate_singly
from ssepipe.clients.base import AskOptions, Client, ClientOptions
from ssepipe.operators.answer.result import Result
from ssepipe.operators.dialects import Dialect
from ssepipe.operators.values.errors import StreamError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.request import Request
from ssepipe.stream.stream import Stream

if TYPE_CHECKING:
    from ssepipe.batch.dry_run import DryRun
    from ssepipe.batch.planning import Plan
    from ssepipe.batch.results import Results
    from ssepipe.batch.rows import Input
    from ssepipe.batch.runner import Runner
    from ssepipe.sinks.held import Into

# Fields of a request's body that hold the conversation or say how it travels, and so are not its options.
_NOT_OPTIONS = {"question", "messages", "input", "contents", "id", "messageId", "trigger", "stream", "stream_options"}
_SECRET = re.compile(r"(key|token|secret|password|authorization|credentials?|headers)$", re.IGNORECASE)


class AsCompleted:
    """A batch's results as they finish, for `async for` or a blocking `for`. Leaving the loop ends the batch."""

    def __init__(self, results: AsyncGenerator[Result, None]) -> None:
        self._results = results

    def __aiter__(self) -> AsyncGenerator[Result, None]:
        return self._results

    def __iter__(self) -> Iterator[Result]:
        return iterate_singly(self._results)

    async def aclose(self) -> None:
        """Close the streams that are open, and then the sinks."""
        await self._results.aclose()


class _Batching(Client):
    """What the clients that run batches share.

    Attributes:
        last_batch: The latest batch that has ended, however it did. After an interrupt, it holds the rows that were
            begun.
    """

    last_batch: Results | None = None

    def __init__(self, **options: Unpack[ClientOptions]) -> None:
        super().__init__(**options)
        self._runners: set[Runner] = set()

    async def aclose(self) -> None:
        """Stop the batches and streams that are still running."""
        for runner in list(self._runners):
            runner.close()
        await super().aclose()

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
        if isinstance(key := options.get("key"), RowKey):
            info = key.complete(request, dialect, info)
            options["key"] = info.stream_id
        elif info and isinstance(key, RunKey):
            info = attrs.evolve(info, id_labels=key.id_labels)
        if info and isinstance(request.json, Mapping):
            sent = {name: v for name, v in request.json.items() if name not in _NOT_OPTIONS and v != info.question}
            info = attrs.evolve(info, options=_without_secrets({**sent, **info.options}))
        return super().open(request, dialect, info, source=source, **options)

    def _plan(self, given: Input, options: dict[str, Any], *, keeps_results: bool = True) -> Plan:
        from ssepipe.batch.planning import Plan

        return Plan(self, given, options, keeps_results=keeps_results)

    async def _gather(self, runner: Runner) -> Results:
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

    async def _each(self, make_runner: Callable[[], Awaitable[Runner]]) -> AsyncGenerator[Result, None]:
        self._runners.add(runner := await make_runner())
        try:
            async with contextlib.aclosing(runner.as_completed()) as results:
                async for result in results:
                    yield result
        finally:
            self._runners.remove(runner)


class AsksMany(_Batching):
    """Adds `ask_many` to a client that has `ask(question, **options)`, which must only make the stream.

    For cases of several turns the client also needs `follow_up_options(result, options)`. Given an answer and the
    options that it was asked with, that returns the options which make `ask` follow up on it.
    """

    @overload
    async def ask_many(self, questions: Input, *, dry_run: Literal[True], **options: Any) -> DryRun: ...
    @overload
    async def ask_many(self, questions: Input, *, dry_run: Literal[False] = False, **options: Any) -> Results: ...
    async def ask_many(
        self,
        questions: Input,
        *,
        into: Into = None,
        concurrency: int = 8,
        repeats: int | None = None,
        arms: Mapping[str, Mapping[str, Any]] | None = None,
        dry_run: bool = False,
        again: bool = False,
        relabel: bool = False,
        column: str | None = None,
        id_column: str | None = None,
        case_column: str | None = None,
        option_columns: str | Sequence[str] = (),
        progress: bool = True,
        **options: Any,
    ) -> Results | DryRun:
        """Ask each question, and return one `Result` for each in input order, whole or not.

        Args:
            questions: A list, an iterator, a data frame, or the path of a CSV, XLSX, JSONL or text file. A list in
                place of a row's question is a case of several turns in one thread.
            into: Sinks, paths or URLs. With a store among them, a rerun asks only what was never asked.
            concurrency: The most streams that are open at once.
            repeats: How many times to ask each question. The label `repeat` counts from 1.
            arms: Named sets of options. Each question is asked with each, and the label `arm` has the name.
            dry_run: Send and write nothing, and return a `DryRun` with the counts.
            again: Ask anew what a store shows as failed, cancelled or incomplete.
            relabel: Let `labels` and the arms' names replace other values that stored answers have.
            column: The column of questions, if its name does not tell.
            id_column: The column of your own ids, if its name does not tell.
            case_column: Rows with the same value in this column are the turns of one thread.
            option_columns: Columns that are named after options of `ask`, and are to be sent as those.
            progress: Show a bar in a notebook or on a terminal.
            **options: `encoding`, `separator`, `sheet` and `header` for a file. All others go to `ask`.

        Raises:
            UsageError: The input or the options are unclear. Unless the input is an iterator, nothing was sent.
            StreamError: A refused key or a failing sink stopped the batch. Its `results` has the rows so far.
        """
        options |= {"into": into, "concurrency": concurrency, "progress": progress, "again": again, "relabel": relabel}
        options |= {"column": column, "id_column": id_column, "case_column": case_column}
        plan = self._plan(questions, options | {"repeats": repeats, "arms": arms, "option_columns": option_columns})
        if dry_run:
            from ssepipe.archive.load import load

            return await plan.dry_run(load)
        return await self._gather(await plan.questions())

    def ask_as_completed(self, questions: Input, *, concurrency: int = 8, **options: Any) -> AsCompleted:
        """Like `ask_many`, but it hands over each `Result` as it finishes, and keeps none."""
        options["concurrency"] = concurrency
        return AsCompleted(self._each(lambda: self._plan(questions, options, keeps_results=False).questions()))


class RunsMany(_Batching):
    """Adds `run_many` to a client that has `run(run_id, **options)` and `worker(run_id, worker_ref, **options)`."""

    async def run_many(
        self,
        run_ids: Input,
        *,
        into: Into = None,
        concurrency: int = 32,
        workers: bool = False,
        column: str | None = None,
        id_column: str | None = None,
        progress: bool = True,
        **options: Any,
    ) -> Results:
        """Follow each run to its end. It takes its input and returns its results as `ask_many` does.

        Args:
            run_ids: A list, an iterator, a data frame or a file.
            into: Sinks, paths or URLs. With a store among them, a rerun fetches only what is new.
            concurrency: The most streams that are open at once.
            workers: Also read each run's workers. Their results follow the run's, and have its id as `parent_id`.
            column: The column of run ids, if its name does not tell.
            id_column: The column of your own ids, if its name does not tell.
            progress: Show a bar in a notebook or on a terminal.
            **options: Those for a file. All others, such as `wait=False`, go to `run`.
        """
        options |= {"into": into, "concurrency": concurrency, "workers": workers, "progress": progress}
        return await self._gather(
            await self._plan(run_ids, options | {"column": column, "id_column": id_column}).runs()
        )

    def run_as_completed(self, run_ids: Input, *, concurrency: int = 32, **options: Any) -> AsCompleted:
        """Like `run_many`, but it hands over each `Result` as it finishes, and keeps none. The ids may be endless."""
        options["concurrency"] = concurrency
        return AsCompleted(self._each(lambda: self._plan(run_ids, options, keeps_results=False).runs()))


def _without_secrets(value: Any) -> Any:
    """A body may carry keys, such as those of a tool's server, and options are stored."""
    if isinstance(value, Mapping):
        return {name: "[hidden]" if _SECRET.search(str(name)) else _without_secrets(v) for name, v in value.items()}
    return list(map(_without_secrets, value)) if isinstance(value, list | tuple) else value
