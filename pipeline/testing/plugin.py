"""The pytest plugin, loaded through the `pytest11` entry point."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from ssepipe.testing.server import Server


@pytest.fixture
def sse_server(monkeypatch: pytest.MonkeyPatch) -> "Iterator[Server]":
    """A fresh `ssepipe.testing.Server` on its own thread, with the clients' variables pointing at it."""
    from ssepipe.testing.server import Server

    with Server() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server
