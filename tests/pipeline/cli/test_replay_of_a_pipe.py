"""`curl -N ... | ssepipe replay`, where the capture is still arriving."""

import json
import os
from pathlib import Path

import pytest

import ssepipe
from ssepipe.testing import answer, cite, paper, run, sources, text


@pytest.fixture
def send():
    """Writes chunks to the named pipe "pipe", which stays open until it is sent none."""
    os.mkfifo("pipe")
    with open("pipe", "r+b", buffering=0) as pipe:

        def send(*chunks):
            frames = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
            pipe.write(frames.encode()) if chunks else pipe.close()

        yield send


def test_it_shows_as_it_comes_and_ends_as_the_file_would(terminal, send):
    script = answer(text("So far. "), sources(paper(1, "A trial")), f"Then {cite('rest', 1)}.")
    middle = [chunk["type"] for chunk in script].index("text-end")
    session = terminal("replay", "-", stdin="pipe")
    send(*script[:middle])
    session.wait_for("So far.", "Streaming")
    send(*script[middle:])
    send()
    assert session.finish() == 0
    assert session.text.count("So far.") == 1 and "rest[1]" in session.text and "Streaming" not in session.text


def test_ctrl_c_keeps_what_has_come(terminal, send):
    session = terminal("replay", "--into", "kept.sse", stdin="pipe")
    send(*answer("So far.")[:-2])
    session.wait_for("So far.")
    session.process.sendintr()
    assert session.finish() == 130
    assert "INCOMPLETE" in session.text and "Traceback" not in session.text
    assert ssepipe.wait(ssepipe.replay(Path("kept.sse")).result(check=False)).text == "So far."


def test_the_end_of_a_run_ends_it_though_the_pipe_stays_open(terminal, send):
    session = terminal("replay", "--json", stdin="pipe", columns=5000)
    send(*run(text("Done.")))
    assert session.finish() == 0
    assert json.loads(session.text)["text"] == "Done."
