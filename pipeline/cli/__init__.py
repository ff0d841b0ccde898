"""The command line. A command imports what it needs when it runs, so that `--help` is quick."""

import io
import logging
import os
import sys
from typing import NoReturn

import typer

from ssepipe.cli.commands import app
from ssepipe.cli.exits import Exit, say


def main() -> NoReturn:
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by the caller
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="ssepipe: %(message)s")
    try:
        code = app(sys.argv[1:] or ["--help"], prog_name="ssepipe", standalone_mode=False)
    except typer.TyperException as error:
        say(error.format_message())
        code = Exit.USAGE
    except KeyboardInterrupt:
        code = Exit.INTERRUPTED
    if code in (Exit.PIPE_CLOSED, Exit.SINK_FAILED):  # else Python tries what is buffered again, and complains
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(code)
