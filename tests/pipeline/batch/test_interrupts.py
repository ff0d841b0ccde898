"""Ctrl-C, as a signal to a real process on a terminal and to a real kernel."""

import asyncio
import os
import re
import signal
import subprocess
import sys

import pexpect
import pytest
from jupyter_client.manager import start_new_kernel
from support.interrupting import HeldServer, heed_ctrl_c, python, until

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
    until(lambda: len(server.answers) == len(FAULTS))


def on_a_terminal(script, folder):
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "1"}
    return pexpect.spawn(
        sys.executable, ["-c", script], cwd=folder, env=environment, encoding="utf-8", preexec_fn=heed_ctrl_c
    )


@pytest.mark.parametrize(("run", "into"), [("asyncio.run", None), ("ssepipe.wait", "answers.sqlite")])
def test_a_second_interrupt_stops_at_once(sse_server, tmp_path, run, into):
    sse_server.faults = FAULTS
    child = on_a_terminal(SCRIPT.format(run=run, questions=QUESTIONS, into=into), tmp_path)
    child.expect("3/8.*?2 running")
    until_stalled(sse_server)
    child.sendintr()
    child.expect("Finishing 2 answers already paid for")
    child.sendintr()
    screen = re.sub(r"\x1b\[[?\d;]*\w", "", child.read())
    assert re.search(r"5/8 .*\n3 completed · 2 incomplete", screen)
    assert screen.strip().endswith(f"kept {KEPT}")
    assert child.wait() == 0
    if into:
        assert ssepipe.wait(ssepipe.Vera().ask_many(QUESTIONS, into=tmp_path / into)).counts == {"completed": 8}
        assert len(sse_server.answers) == 8


PROGRAM = """
import asyncio, signal, ssepipe
vera, other = ssepipe.Vera(), ssepipe.Vera()
async def both():
    await asyncio.gather(vera.ask_many(["A?"] * 9, concurrency=1), other.ask_many(["B?"] * 9, concurrency=1))
try:
    {run}
finally:
    print([dict(client.last_batch.counts).get("completed") for client in (vera, other) if client.last_batch])
"""
ONE = 'vera.ask_many(["A?"] * 9, concurrency=2)'


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("run", [f"asyncio.run({ONE})", f"ssepipe.wait({ONE})", "asyncio.run(both())"])
def test_a_first_signal_sends_no_more_and_finishes_what_is_paid_for(run, sent):
    with HeldServer(finish_after=0) as server, python(server, "-c", PROGRAM.format(run=run)) as child:
        until(lambda: server.arrived == 2)
        child.send_signal(sent)
        assert "interrupt again to stop at once" in child.stderr.readline()
        server.release()
        kept, _ = child.communicate()
    assert (kept, server.arrived) == ("[1, 1]\n" if "both" in run else "[2]\n", 2)
    assert child.returncode == (143 if sent == signal.SIGTERM else -signal.SIGINT)


def test_a_programs_own_handler_is_not_kept_waiting(sse_server):
    sse_server.faults = Stall()
    run = f"signal.signal(signal.SIGTERM, lambda *_: exit(7)); asyncio.run({ONE})"
    with python(sse_server, "-c", PROGRAM.format(run=run)) as child:
        until(lambda: len(sse_server.answers) == 2)
        child.terminate()
        child.communicate()
    assert child.returncode == 7


def test_the_handlers_are_put_back(sse_server):
    before = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
    for run in (asyncio.run, ssepipe.wait):
        run(ssepipe.Vera().ask_many(["A?"]))
        assert (signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)) == before


@pytest.mark.parametrize("call", ["await {}", "ssepipe.wait({})"])
def test_in_a_notebook(sse_server, call):
    sse_server.faults = FAULTS
    manager, kernel = start_new_kernel()
    shown = []

    def see(message):
        data = message["content"].get("data", {})
        shown.append((message["msg_type"], data.get("text/plain")))
        html = data.get("text/html", "")
        if "2 running" in html and "3 completed" in html and not interrupted:
            until_stalled(sse_server)
            interrupted.append(manager.interrupt_kernel())
        elif "Finishing 2 answers" in html and len(interrupted) == 1:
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
    assert len(interrupted) == 2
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
