"""A local server that speaks Vera, Novo and the stock AI SDK protocol, and fails on request."""

import importlib
from typing import TYPE_CHECKING, Any

from ssepipe.testing.builders import answer, cite, novo, paper, run, sources, text, tool, worker
from ssepipe.testing.faults import (
    AnotherAnswer,
    Cut,
    DifferentReplay,
    Eof,
    Fault,
    Hangup,
    Lifetime,
    Overlap,
    Quiet,
    Refuse,
    Reset,
    Stall,
)
from ssepipe.testing.random_faults import RandomFaults
from ssepipe.testing.request import Request
from ssepipe.testing.transcript import Transcript

if TYPE_CHECKING:
    from ssepipe.testing.contract import SinkContract as SinkContract
    from ssepipe.testing.contract import StoreContract as StoreContract
    from ssepipe.testing.server import Server

__all__ = [
    "AnotherAnswer",
    "Cut",
    "DifferentReplay",
    "Eof",
    "Fault",
    "Hangup",
    "Lifetime",
    "Overlap",
    "Quiet",
    "RandomFaults",
    "Refuse",
    "Request",
    "Reset",
    "Server",
    "Stall",
    "Transcript",
    "answer",
    "cite",
    "novo",
    "paper",
    "run",
    "sources",
    "text",
    "tool",
    "worker",
]


def __getattr__(name: str) -> Any:
    if name in ("SinkContract", "StoreContract"):  # these need pytest
        return getattr(importlib.import_module("ssepipe.testing.contract"), name)
    # pytest imports this package at every start, for the plugin; aiohttp can wait until it is needed.
    if name != "Server":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ssepipe.testing.server import Server

    return Server
