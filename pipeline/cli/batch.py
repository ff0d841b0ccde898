"""`ssepipe batch`."""

import json
from collections import defaultdict
from collections.abc import Awaitable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import attrs
import typer
from rich.console import Console
from rich.text import Text

from ssepipe.batch.design import option_value
from ssepipe.batch.dry_run import DryRun
from ssepipe.batch.reports.files import report_suffix
from ssepipe.batch.results import Results
from ssepipe.batch.summary import row_name, subject, tally
from ssepipe.cli.answers import Output
from ssepipe.cli.exits import Exit, in_terms_of_options, say
from ssepipe.cli.json_output import result_line
from ssepipe.cli.plain import plain_text
from ssepipe.operators.answer.result import Result
from ssepipe.operators.values.errors import UsageError
from ssepipe.sinks.live.terminal.views import Finished
from ssepipe.sinks.render.plain import one_line

_MOST_NAMED = 10  # causes for which rows are not whole


def arms_of(given: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Each is NAME, NAME:OPTION=VALUE or NAME:{JSON}. A name that comes again adds to its arm."""
    arms: dict[str, dict[str, Any]] = {}
    for text in given:
        name, _, options = text.partition(":")
        option, sign, value = options.partition("=")
        try:
            is_pair = sign and not options.startswith("{")
            added = {option: option_value(value)} if is_pair else json.loads(options or "{}")
        except ValueError:
            added = None
        if not isinstance(added, dict) or not name or "=" in name:
            raise typer.TyperException("--arm takes NAME, NAME:OPTION=VALUE or NAME:{JSON}, such as drugs:tools=drug")
        arms.setdefault(name, {}).update(added)
    return arms


def check_reports(reports: Sequence[str], questions: str) -> None:
    """Now, and not once the questions are paid for."""
    for report in reports:
        try:
            if report_suffix(report) == ".xlsx":
                import ssepipe.batch.reports.workbook  # noqa: F401 (it needs an extra)
        except UsageError as error:
            raise typer.TyperException(str(error)) from None
        if Path(report).expanduser().resolve() == Path(questions).expanduser().resolve():
            raise typer.TyperException("--report names the file that the batch is read from: choose another")


async def show_dry_run(counting: Awaitable[DryRun], output: Output) -> Exit:
    counts = await counting
    as_json = json.dumps({"total": counts.total, **attrs.asdict(counts)})
    print(as_json if output is Output.JSON else in_terms_of_options(str(counts)))
    return Exit.COMPLETED


async def run_batch(
    client: Any, batch: Awaitable[Results], output: Output, *, stored: bool, reports: Sequence[str]
) -> Exit:
    """Print what has arrived, however the batch ends. Answers that are `stored` are only counted."""
    try:
        results = await batch
    finally:
        if client.last_batch:
            if output is Output.JSON or not stored:
                print_answers(client.last_batch, output)
            _say_outcome(client.last_batch)
            for report in reports:
                client.last_batch.save(report)
    return exit_of(results)


def exit_of(results: Results) -> Exit:
    return min(filter(None, (Exit[status.name] for status in results.counts)), default=Exit.COMPLETED)


def print_answers(results: Results, output: Output) -> None:
    console = Console()
    for number, result in enumerate(results, 1):
        if output is Output.JSON:
            print(result_line(result), end="")
        elif results.stopped and not result.info.taken:
            continue  # nothing arrived, and the reason is told once
        elif output is Output.VIEW:
            console.print(Text(f"\n{_heading(number, result, results)}\n", "bold"), Finished(result))
        else:
            print(f"=== {_heading(number, result, results)} ({result.status})\n\n{plain_text(result)}")


def _heading(number: int, result: Result, results: Results) -> str:
    name = row_name(result, results.id_labels)
    return f"{number}. {f'[{name}] ' if name else ''}{one_line(subject(result))}"


def _say_outcome(results: Results) -> None:
    broken: defaultdict[str, list[str]] = defaultdict(list)
    for number, result in enumerate(results, 1):
        if not (result.status.whole or results.stopped):  # what stopped a batch is told once, elsewhere
            name = row_name(result, results.id_labels) or (result.run_id and result.stream_id) or f"row {number}"
            broken[f"{result.status}: {result.error}"].append(name)
    for cause, (first, *others) in islice(broken.items(), _MOST_NAMED):
        say(f"{first}{f' and {len(others):,} more' if others else ''}: {cause}")
    if results.advice:
        say(in_terms_of_options(results.advice))
    stored = f" ({results.from_store:,} from the store)" if results.from_store else ""
    say(tally(results.counts) + stored + (", then the batch stopped" if results.stopped else ""))
