"""`ssepipe demo`."""

import asyncio

from rich.console import Console
from rich.rule import Rule
from rich.text import Text

from ssepipe.cli.exits import Exit, say
from ssepipe.clients.novo import Novo
from ssepipe.clients.vera import Vera
from ssepipe.sinks import Terminal
from ssepipe.stream.stream import Stream
from ssepipe.testing import Cut, Overlap, Refuse, Server

_PAUSE_IN_FRAMES = 50  # a pause, before the second stream pushes the first off the screen
_QUESTION = "What is the usual adult dose?"
_INTRODUCTION = """\
[bold]ssepipe demo[/]: a local sample server sends two streams, and keeps dropping them.
[yellow]It is all sample data, not medical advice.[/]"""
_NEXT = """
[bold]Next[/]
  [cyan]ssepipe serve[/]        run the sample server, and ask it your own questions
  [cyan]ssepipe replay FILE[/]  read a stream that you saved with curl
  [cyan]ssepipe --help[/]       see every command"""


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich's own would exit from inside a sink


async def show_samples(pace: float, seed: int) -> Exit:
    console = _Console(highlight=False)
    console.print(_INTRODUCTION)
    pace = pace if console.is_terminal else 0
    async with Server(seed=seed, pace=pace) as server:
        server.faults = [Cut(0.3), Refuse(500, "RESUME_UNAVAILABLE", retry_after=1 if pace else 0), Cut(0.7)]
        answer = Vera(server.api_key, server.url).ask(_QUESTION)
        _heading(console, "1. A cited answer from Vera", "Each reconnect replays it from the start.")
        whole = await _show(console, server, answer)
        await asyncio.sleep(pace * _PAUSE_IN_FRAMES)

        server.faults = [Cut(0.3), (Overlap(5), Cut(0.5)), Overlap(5)]
        run = Novo(server.api_key, server.url).run("run_sample")
        _heading(console, "2. An agent run from Novo", "Each reconnect repeats frames, and one draft is withdrawn.")
        whole &= await _show(console, server, run)
    console.print(_NEXT)
    return Exit.COMPLETED if whole else Exit.FAILED


def _heading(console: Console, title: str, trouble: str) -> None:
    console.print()
    console.print(Rule(Text(title, "bold"), align="left", style="dim"))
    console.print(trouble, style="dim", end="\n\n")


async def _show(console: Console, server: Server, stream: Stream) -> bool:
    """Show the stream, and check it against the server's own record."""
    result = await stream.into(Terminal(console))
    if result.text != server.transcript(result.run_id or result.message_id).text:
        say("the text differs from what the server meant to send")
        return False
    console.print("[green]✓[/] The text matches the server's own record: nothing lost, nothing twice.")
    return True
