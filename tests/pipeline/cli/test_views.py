"""What the views and the plain forms show of an answer."""

import asyncio
import io
import json
import re

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console

import ssepipe
from ssepipe.cli.json_output import result_line
from ssepipe.cli.plain import PlainFollower, plain_text
from ssepipe.operators.answer.timeline import Span
from ssepipe.sinks import Terminal
from ssepipe.sinks.live.terminal import footer
from ssepipe.sinks.live.terminal.views import Finished, Running
from ssepipe.testing import answer, cite, novo, paper, run, sources, text, tool

HOSTILE = "[/x][link=http://a]:smile:\x1b]8;;http://a\x07\x1b[2J\x9b2J\r\b\u202e\ud83d &#27;&#13; [b](http://b) z"
COLOURS = re.compile(r"\x1b\[[\d;]*m")


def result_of(script):
    capture = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in script).encode()
    return ssepipe.wait(ssepipe.replay(io.BytesIO(capture)).result(check=False))


def screen(width=200, height=100):
    return Console(file=io.StringIO(), force_terminal=True, width=width, height=height)


def finished(result, width=200):
    console = screen(width)
    console.print(Finished(result))
    return COLOURS.sub("", console.file.getvalue())


def running(result, width=200, height=100):
    console = screen(width, height)
    view = Running(console)
    view.update(result)
    console.print(view.draw(height))
    return COLOURS.sub("", console.file.getvalue())


def hostile_answer():
    described = dict.fromkeys(["firstAuthor", "journal", "year", "evidenceStrength"], HOSTILE)
    table = f"| {HOSTILE} |\n|---|\n| {HOSTILE} |".replace("\r", "")
    return answer(
        sources(paper(1, HOSTILE, doi=f"10.1/{HOSTILE}", **described), {"sourceId": 2, "kind": HOSTILE}),
        tool("medcalc", output={"title": HOSTILE, HOSTILE: HOSTILE}),
        tool("patientHandout", {"title": HOSTILE, "content": HOSTILE, HOSTILE: HOSTILE}),
        f"# {HOSTILE}\n\n{cite(HOSTILE, 1, 2)} <guideline authority='\x1b[2J'>a</guideline>",
        f"\n\n{table}\n\n```\n{HOSTILE}",
        {"type": "data-suggestions", "data": {"question_1": HOSTILE}},
        {"type": "error", "errorText": HOSTILE},
    )


def hostile_run():
    return run(
        tool(HOSTILE, {HOSTILE: HOSTILE}, error=HOSTILE),
        {"type": "reasoning-delta", "id": "r", "delta": HOSTILE},
        {"type": "source-url", "sourceId": "s", "url": f"http://a/{HOSTILE}", "title": HOSTILE},
        text(HOSTILE),
        novo("task", "t", workerRef=HOSTILE, label=HOSTILE, summary=HOSTILE, status=HOSTILE),
        novo("followup-replayed", text=HOSTILE),
        novo("progress", "p", text=HOSTILE),
    )[:-1]


def hostile_pause():
    return [*hostile_run(), novo("input-requested", id="i", toolName=HOSTILE, request={"preview": HOSTILE})]


@pytest.mark.parametrize("script", [hostile_answer, hostile_run, hostile_pause])
def test_no_field_acts_on_the_terminal(script, capsys):
    result = result_of(script())
    asyncio.run(PlainFollower().close(result))
    for shown in (finished(result), running(result), plain_text(result), result_line(result), capsys.readouterr().out):
        assert "[/x][link=http://a]:smile:" in shown
        assert shown.replace("\n", "").isprintable()


@pytest.mark.parametrize("width", [30, 200])
@pytest.mark.parametrize(
    "markdown",
    [
        "CrCl<ULN and K>5, <b>bold</b> <!-- aside -->",
        "<div>\nblock\n</div>",
        "![scan](https://example.com/a.png) [label](https://example.com/b)",
        "| a | b |\n|---|---|\n| hydrochlorothiazide/triamterene | c | surplus |",
        "|" + "|".join(f"h{n}" for n in range(20)) + "|\n" + "|-" * 20 + "|\n" + "|cell" * 20 + "|",
        "```python\nprint(" + "long_name, " * 20 + ")\n```",
        "> " * 30 + "deep",
        "".join("  " * n + f"- level{n}\n" for n in range(30)),
        "999999999. " * 5 + "numbered",
    ],
)
def test_no_letter_is_lost(markdown, width):
    shown = finished(result_of(answer(text(markdown, id="a"))), width)
    expected = re.findall("[a-z]", markdown.replace("python", ""))
    assert sorted(re.findall("[a-z]", shown)) == sorted(expected)


PIECES = ["\n", "\n\n", " ", "word", "- ", "1. ", "> ", "# ", "```", "|", "|-|\n", "*", "`", "[", "](http://a)", "---"]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([*PIECES, cite("claim", 1), '<calculator index="2"/>']), max_size=60), st.integers(1, 8)
)
def test_any_text_fits_the_screen_while_it_runs(pieces, height):
    known = sources(paper(1, "A trial"), {"sourceId": 2, "kind": "calculator", "title": "Score"})
    result = result_of(answer(known, "".join(pieces)))
    lines = running(result, 20, height).splitlines()
    assert len(lines) <= height and max(map(len, lines)) <= 20
    assert "COMPLETED" in finished(result)


def test_the_end_of_a_long_answer_keeps_its_numbers_and_its_code():
    claims = "".join(f"Take {cite(f'dose {n}', 1 + (n > 0))}.\n\n" for n in range(2000))
    known = sources(paper(1, "First"), paper(2, "Second"))
    assert "Take dose 1999[2]." in running(result_of(answer(known, claims)), 60, 20)
    assert "  # *starred*" in running(result_of(answer("```\n" + "# *starred*\n" * 2000)), 60, 20)


def test_a_run_is_told_in_order(sse_server):
    shown = finished(ssepipe.wait(ssepipe.Novo().run("run_sample").result()))
    told = ["made-up run", "✓ read_file sales.csv", "✗ read_file notes.md", "Two workers", "You › Add a", "Summary"]
    places = [shown.index(words) for words in [*told, "✓ Check the totals", "COMPLETED"]]
    assert places == sorted(places)
    assert "stale_read: Read it again." in shown
    assert "29¢ (16¢ for 2 turns, 13¢ for workers)" in shown


@pytest.mark.parametrize(("tools", "words"), [(["medcalc"], "Sample Risk Score"), (["patientHandout"], "with food")])
def test_cards_and_documents(sse_server, tools, words):
    result = ssepipe.wait(ssepipe.Vera().ask("Dose?", tools=tools).result())
    assert words in finished(result) and words in plain_text(result)


async def test_streams_share_a_terminal_that_is_a_file(sse_server):
    output = io.StringIO()
    view, vera = Terminal(Console(file=output)), ssepipe.Vera()
    await asyncio.gather(*(vera.ask(f"Question {n}?").into(view) for n in range(6)))
    assert sorted(re.findall(r"Question (\d)", output.getvalue())) == list("012345")
    assert "\x1b" not in output.getvalue()


def test_a_run_that_waits_for_a_person_says_so(capsys):
    asked = novo("input-requested", id="i", toolName="publish", request={"preview": "Publish report.md"})
    result, following = result_of([asked]), PlainFollower()
    following.update(result)
    following.update(result)
    assert capsys.readouterr() == ("", "ssepipe: the run waits for a reply: publish\n")
    assert "Waiting for approval: Publish report.md" in running(result)


def test_the_clock_and_the_countdown_run_between_updates():
    result = result_of(answer("So far")[:-1])
    wait = Span("reconnect", "", "too many requests (HTTP 429)", start=1001, until=1031)
    line = footer.activity(attrs.evolve(result, timeline=[wait], info=attrs.evolve(result.info, started_at=1000)))
    assert [line(now).plain for now in (1001, 1029.5, 1065)] == [
        "1 s · Retrying in 30 s: too many requests (HTTP 429)",
        "29 s · Retrying in 2 s: too many requests (HTTP 429)",
        "1 min 5 s · Reconnecting: too many requests (HTTP 429)",
    ]


def test_a_call_that_waits_for_approval_says_so_also_after_the_stream_stopped():
    asked = novo("input-requested", id="i", toolName="publish", toolCallId="c", request={"kind": "approval_request"})
    result = result_of([novo("run-meta"), *tool("publish", {"path": "a.md"}, id="c"), asked])
    assert "? publish a.md  needs approval" in running(result)
    assert "? publish a.md  needs approval" in finished(result)


def test_a_cut_is_marked_where_the_text_stops():
    script = answer(sources(paper(1, "A trial")), f"{cite('Take 5', 1)}")[:-2]
    assert re.search(r"Take 5\[1\]\s+\S*INCOMPLETE.*References", finished(result_of(script)), re.DOTALL)
