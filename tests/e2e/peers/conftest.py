"""Servers written by others, each in a process of its own on 127.0.0.1."""

import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def serve(*command):
    # Leaving the block closes the peer's stdin, which ends it; so does the death of this process.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
        url = peer.stdout.readline().strip()
        assert url, f"{command[-1].name} did not start"
        yield url


@pytest.fixture(scope="session")
def node_peer(node):
    """The chat URL of a server on npm `ai`."""
    yield from serve(node, HERE / "ai_server.mjs")


@pytest.fixture(scope="session")
def pydantic_peer():
    """The chat URL of a server on pydantic-ai."""
    yield from serve(sys.executable, HERE / "pydantic_server.py")
