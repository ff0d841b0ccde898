"""Shows one stream, in the form that suits where the output goes."""

import sys
from collections.abc import Callable
from enum import Enum, auto

import typer
from rich.console import Console

from ssepipe.cli.exits import Exit, say
from ssepipe.cli.json_output import ChunkLines, result_line
from ssepipe.cli.plain import PlainFollower, plain_text
from ssepipe.operators.answer.result import Result
from ssepipe.operators.core.notices import Notice, Reconnecting
from ssepipe.sinks import Batch, Sink, Terminal
from ssepipe.stream.stream import Stream


class Output(Enum):
    VIEW = auto()
    PLAIN = auto()
    JSON = auto()
    CHUNKS = auto()

    @classmethod
    def chosen(cls, **flags: bool) -> "Output":
        given = [name for name, on in flags.items() if on]
        if len(given) > 1:
            raise typer.TyperException(f"--{given[0]} and --{given[1]} do not go together")
        if given:
            return cls[given[0].upper()]
        return cls.VIEW if sys.stdout.isatty() and not Console().is_dumb_terminal else cls.PLAIN


class _PrintOnClose(Sink):
    """A sink, so that what has arrived is printed after Ctrl-C too."""

    name = "stdout"
    wants = "answer"

    def __init__(self, render: Callable[[Result], str]) -> None:
        self._render = render

    async def write(self, batch: Batch[object]) -> None:
        """Nothing to do: `close` gets the whole result."""

    async def close(self, result: Result) -> None:
        print(self._render(result), end="", flush=True)


async def show(stream: Stream, output: Output, into: list[str] | None, *, follow: bool = False) -> Exit:
    """With `follow`, plain text is printed as it comes. Without, it waits until nothing can be withdrawn."""
    if output is not Output.VIEW:
        stream.notices.subscribe(say_reconnect)
    result = await stream.into(*into or (), *_output_sinks(output, follow), check=False)
    if output is not Output.VIEW or not sys.stderr.isatty():  # the view shows the ending itself
        _report_ending(result)
    return Exit[result.status.name]


def _output_sinks(output: Output, follow: bool) -> list[Sink]:
    match output:
        case Output.VIEW:
            return [Terminal()]
        case Output.PLAIN:
            return [PlainFollower() if follow else _PrintOnClose(plain_text)]
        case Output.JSON:
            return [_PrintOnClose(result_line)]
        case Output.CHUNKS:
            return [ChunkLines(), _PrintOnClose(result_line)]


def say_reconnect(notice: Notice) -> None:
    if isinstance(notice, Reconnecting):
        say(f"reconnecting{f' in {notice.delay:.1f} s' if notice.delay else ''}: {notice.cause}")


def _report_ending(result: Result) -> None:
    for problem in result.problems:
        say(f"note: {problem}")
    if Exit[result.status.name]:
        say(f"{result.status}: {result.error or 'the service declined to answer'}")
