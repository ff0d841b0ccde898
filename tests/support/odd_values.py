"""A run full of values that stores choke on."""

from ssepipe.testing import novo, run, text, tool

HUGE = 2**64 + 1
TEXT = "=nul\ufffd half\ufffd pair😀"


def add_odd_run(server, run_id="odd"):
    script = run(
        {"type": "data-x\0\ud800", "data": HUGE},
        tool("=cmd()", {"id": HUGE, "note": "\0\udc00"}, output=-5),
        text("=nul\0 half\ud800 pair\ud83d", "\ude00"),
        novo("step-terminal", status="completed", modelLabel=7, usage={"inputTokens": HUGE, "costCents": "3"}),
    )
    cursors = [0, 1, 2**63 - 1, *range(2**63, 2**63 + len(script) - 3)]
    server.add_run(run_id, script, cursors=cursors)
    return cursors
