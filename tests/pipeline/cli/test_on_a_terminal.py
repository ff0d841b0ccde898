"""The commands on a real pty, as a terminal emulator shows them."""

from ssepipe.testing import Cut, Stall, answer, novo, run, text

RESTART = novo("model-step-restart", attempt=2, supersededTextIds=["t"])


def test_the_demo(terminal):
    session = terminal("demo", "--pace", "0")
    assert session.finish() == 0
    assert session.text.count("nothing lost, nothing twice") == session.text.count("COMPLETED") == 2
    assert all(shown in session.text for shown in ("not medical advice", "References", "[1]", "3 reconnects"))
    assert "abandoned" not in session.text


def test_a_withdrawn_draft_taller_than_the_screen_leaves_no_trace(terminal, sse_server):
    draft, final = ("".join(f"{word} {n}.\n\n" for n in range(60)) for word in ("Draft", "Final"))
    script = run(text(draft, id="t")[:-1], RESTART, text(final, id="t"))
    sse_server.add_run("r", script)
    sse_server.faults = [Stall(frames=script.index(RESTART))]
    session = terminal("tail", "r", "--idle-timeout", "1", rows=12)
    session.wait_for("Draft 59.")
    assert session.finish() == 0
    assert session.text.startswith(final)
    assert "Draft" not in session.text and "Streaming" not in session.text


def test_ctrl_c_keeps_the_text_and_restores_the_cursor(terminal, sse_server):
    progress = novo("progress", "novo-progress:r", phase="tool", text="Reading the chart")
    script = run(text("So far."), progress)
    sse_server.add_run("r", script)
    sse_server.faults = [Cut(frames=2), Stall(frames=script.index(progress) - 1)]
    session = terminal("tail", "r")
    session.wait_for("So far.", "Reading the chart", "↻")
    session.process.sendintr()
    assert session.finish() == 130
    assert session.text.count("So far.") == session.text.count("Part of this answer is missing") == 1
    assert "Traceback" not in session.text and not session.screen.cursor.hidden


def test_a_failure_is_told_once(terminal, sse_server):
    sse_server.add_answer([*answer("Half an ans")[:-3], {"type": "error", "errorText": "overloaded"}])
    session = terminal("ask", "Dose?", columns=200)
    assert session.finish() == 1
    assert "FAILED" in session.text and session.text.count("overloaded") == 1


def test_plain_events_cannot_act_on_the_terminal(terminal, sse_server):
    sse_server.add_run("r", [b"id: \x1b[2J\nevent: \x1b]0;owned\x07\ndata: [red]a\x1b]52;c;x\x07\xc2\x9b2J\n\n"])
    session = terminal("tail", f"{sse_server.url}/v1/runs/r/stream", "--bearer-env", "NOVO_API_KEY", "--events")
    assert session.finish() == 0
    assert "[red]a" in session.text
    assert not any(code in session.received for code in (b"\x1b]", b"\x1b[2J", b"\x07", b"\xc2\x9b"))


def test_replay_does_not_wait_for_a_keyboard(terminal):
    session = terminal("replay")
    assert (session.finish(), session.text) == (2, "ssepipe: name a capture file, or pipe one in")
