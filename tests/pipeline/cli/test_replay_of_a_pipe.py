"""`curl -N ... | ssepipe replay`, where the capture is still arriving."""

import contextlib
import json
import os
import signal
import time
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


@pytest.mark.parametrize("killed", [False, True])
def test_a_store_gets_the_chunks_as_they_arrive(terminal, send, killed):
    def texts():
        with contextlib.suppress(ssepipe.StreamError):
            return [ssepipe.load("runs.sqlite", info.stream_id).text for info in ssepipe.stored("runs.sqlite")]

    script = answer(text("So far. "), sources(paper(1, "A trial")), text(cite("Rest", 1), id="b"), text(".", id="c"))
    session = terminal("replay", "--json", "--into", "runs.sqlite", stdin="pipe", columns=5000)
    for chunks, expected in ((script[:5], "So far. "), (script[5:-5], "So far. Rest")):  # only now is it Vera's
        send(*chunks)
        while texts() != [expected]:
            time.sleep(0.05)
    if killed:
        session.process.kill(signal.SIGKILL)
        session.finish()
        assert texts() == ["So far. Rest"]
    else:
        send(*script[-5:])
        send()
        assert session.finish() == 0
        assert texts() == ["So far. Rest."]
        assert not ssepipe.stored("runs.sqlite")[0].stream_id.startswith("pipe-")
