"""Base classes that give a client its batch method. The rest of this package is imported with the first batch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Unpack

from reactivex import Observable

from ssepipe.clients.base import AskOptions, Client, ClientOptions
from ssepipe.operators.dialects import Dialect
from ssepipe.operators.values.errors import StreamError
from ssepipe.operators.values.info import StreamInfo, fingerprint
from ssepipe.operators.values.request import Request
from ssepipe.stream.stream import Stream

if TYPE_CHECKING:
    from ssepipe.batch.results import Results
    from ssepipe.batch.rows import Input
    from ssepipe.batch.runner import Runner
    from ssepipe.sinks.held import Into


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

    async def _run_batch(self, given: Input, **arguments: Any) -> Results:
        from ssepipe.batch.planning import plan

        runner = await plan(self, given, **arguments)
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


class RowKey(str):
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
            of_runs=False,
            concurrency=concurrency,
            into=into,
            column=column,
            id_column=id_column,
            progress=progress,
            options={**options, "again": again},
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
        if isinstance(key := options.get("key"), RowKey):
            asked = info.fingerprint if info else request.json
            options["key"] = fingerprint([key, dialect.name, _service(request, dialect), asked])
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
            of_runs=True,
            concurrency=concurrency,
            into=into,
            column=column,
            id_column=id_column,
            progress=progress,
            options=options,
        )


def _service(request: Request, dialect: Dialect) -> str:
    """Who is asked, so that a store never passes one endpoint's answers off as another's.

    Many services speak a stock or custom dialect. A vendor's is one to a host, whichever port its tunnel or
    test server has today.
    """
    return str(request.url.with_port(None) if dialect.single_host else request.url)
