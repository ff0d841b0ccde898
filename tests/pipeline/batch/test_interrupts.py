"""Ctrl-C, as a signal to a real process on a terminal and to a real kernel."""

import os
import re
import subprocess
import sys
import time

import pexpect
import pytest
from jupyter_client.manager import start_new_kernel

import ssepipe
from ssepipe.testing import Stall

QUESTIONS = [f"Case {number}?" for number in range(8)]
FAULTS = [None, None, None, Stall(), Stall()]
SCRIPT = """
import asyncio, ssepipe
vera = ssepipe.Vera()
try:
    {run}(vera.ask_many({questions}, concurrency=2, into={into!r}))
except KeyboardInterrupt:
    print("kept", vera.last_batch)
"""
KEPT = "<Results: 3 completed, 2 incomplete; stopped: interrupted>"


def until_stalled(server):
    while len(server.answers) < len(FAULTS):
        time.sleep(0.01)


@pytest.mark.parametrize(("run", "into"), [("asyncio.run", None), ("ssepipe.wait", "answers.sqlite")])
def test_in_a_script(sse_server, tmp_path, run, into):
    sse_server.faults = FAULTS
    script = SCRIPT.format(run=run, questions=QUESTIONS, into=into)
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "1"}
    child = pexpect.spawn(sys.executable, ["-c", script], cwd=tmp_path, env=environment, encoding="utf-8")
    child.expect("3/8.*?2 running")
    until_stalled(sse_server)
    child.sendintr()
    screen = re.sub(r"\x1b\[[?\d;]*\w", "", child.read())
    assert re.search(r"5/8 .*\n3 completed · 2 incomplete", screen)
    assert screen.strip().endswith(f"kept {KEPT}")
    assert child.wait() == 0
    if into:
        assert ssepipe.wait(ssepipe.Vera().ask_many(QUESTIONS, into=tmp_path / into)).counts == {"completed": 8}
        assert len(sse_server.answers) == 8


@pytest.mark.parametrize("call", ["await {}", "ssepipe.wait({})"])
def test_in_a_notebook(sse_server, call):
    sse_server.faults = FAULTS
    manager, kernel = start_new_kernel()
    shown = []

    def see(message):
        data = message["content"].get("data", {})
        shown.append((message["msg_type"], data.get("text/plain")))
        if "2 running" in data.get("text/html", "") and "3 completed" in data["text/html"] and not interrupted:
            until_stalled(sse_server)
            interrupted.append(manager.interrupt_kernel())

    try:
        interrupted = []
        kernel.execute_interactive("import ssepipe; vera = ssepipe.Vera()", timeout=60)
        cell = call.format(f"vera.ask_many({QUESTIONS}, concurrency=2)")
        kernel.execute_interactive(cell, output_hook=see, timeout=60, stop_on_error=False)
        kernel.execute_interactive("vera.last_batch", output_hook=see, timeout=60)
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)
    assert [kind for kind, _ in shown].count("display_data") == 1
    assert ("update_display_data", "5/8 3 completed, 2 incomplete") in shown
    assert ("execute_result", KEPT) in shown


def test_a_killed_batch_goes_on_and_pays_for_nothing_twice(sse_server, tmp_path):
    sse_server.faults = FAULTS
    script = SCRIPT.format(run="ssepipe.wait", questions=QUESTIONS, into="answers.sqlite")
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as child:
        until_stalled(sse_server)
        child.kill()
    results = ssepipe.wait(ssepipe.Vera().ask_many(QUESTIONS, into=tmp_path / "answers.sqlite"))
    assert sorted(answer.question for answer in sse_server.answers) == QUESTIONS
    assert len(results) == 8 and results.counts["completed"] >= 6
