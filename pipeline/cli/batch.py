"""`ssepipe batch`."""

from collections import defaultdict
from collections.abc import Awaitable
from itertools import islice
from typing import Any

from rich.console import Console
from rich.text import Text

from ssepipe.batch.results import Results, tally
from ssepipe.cli.answers import Output
from ssepipe.cli.exits import Exit, say
from ssepipe.cli.json_output import result_line
from ssepipe.cli.plain import plain_text
from ssepipe.operators.answer.result import Result
from ssepipe.sinks.live.terminal.views import Finished
from ssepipe.sinks.render.plain import one_line

_MOST_NAMED = 10  # causes for which rows are not whole


async def run_batch(client: Any, batch: Awaitable[Results], output: Output, *, stored: bool) -> Exit:
    """Print what has arrived, however the batch ends. Answers that are `stored` are only counted."""
    try:
        results = await batch
    finally:
        if client.last_batch:
            if output is Output.JSON or not stored:
                _print_answers(client.last_batch, output)
            _say_outcome(client.last_batch)
    return min(filter(None, (Exit[status.name] for status in results.counts)), default=Exit.COMPLETED)


def _print_answers(results: Results, output: Output) -> None:
    console = Console()
    for number, result in enumerate(results, 1):
        if output is Output.JSON:
            print(result_line(result), end="")
        elif results.stopped and not result.info.taken:
            continue  # nothing arrived, and the reason is told once
        elif output is Output.VIEW:
            console.print(Text(f"\n{_heading(number, result)}\n", "bold"), Finished(result))
        else:
            print(f"=== {_heading(number, result)} ({result.status})\n\n{plain_text(result)}")


def _heading(number: int, result: Result) -> str:
    return f"{number}. {one_line(result.info.question or result.run_id)}"


def _say_outcome(results: Results) -> None:
    broken: defaultdict[str, list[int]] = defaultdict(list)
    for number, result in enumerate(results, 1):
        if not (result.status.whole or results.stopped):  # what stopped a batch is told once, elsewhere
            broken[f"{result.status}: {result.error}"].append(number)
    for cause, (first, *others) in islice(broken.items(), _MOST_NAMED):
        say(f"row {first}{f' and {len(others):,} more' if others else ''}: {cause}")
    say(tally(results.counts) + (", then the batch stopped" if results.stopped else ""))
