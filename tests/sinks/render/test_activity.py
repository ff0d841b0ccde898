"""What the HTML view says of tool calls, waits and cost."""

import attrs
import pytest
from support.answers import parsed, text_of
from support.novo_frames import END, META, asked, call, data, delta, output, resolved, result_of

from ssepipe.operators.answer.timeline import Span
from ssepipe.sinks.render.html import card

PUBLISH = call("c", "publish")
TASK = data("task", "t", workerRef="w", status="completed")


def shown(result, now=None):
    return text_of(parsed(card(result, now=now)))


def turn(cost):
    return data("step-terminal", status="completed", usage={"costCents": cost})


@pytest.mark.parametrize(
    ("chunks", "live", "afterwards"),
    [
        ([], "running", "unfinished"),
        ([asked("p", toolCallId="c")], "needs approval", "needs approval"),
        ([asked("p", "question", toolCallId="c")], "needs an answer", "needs an answer"),
        ([asked("p", toolCallId="c", workerRef="another")], "running", "unfinished"),
        ([asked("p", toolCallId="c"), resolved("p", toolCallId="c", decision="approve")], "running", "unfinished"),
        ([asked("p", toolCallId="c"), resolved("p", toolCallId="c", decision="deny")], "denied", "denied"),
        ([output("c", {})], "done", "done"),
    ],
)
def test_the_state_of_a_call(chunks, live, afterwards):
    result = result_of(META, PUBLISH, *chunks)
    assert f"tool publish {live}" in shown(result, now=1)
    assert f"tool publish {afterwards}" in shown(result)
    assert ("Not yet approved" in shown(result)) == (afterwards == "needs approval")


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        ({"code": "stale_read", "action": "Read it again."}, "stale_read: Read it again."),
        ({"code": "gone", "message": "No file", "action": "Stop."}, "gone: No file: Stop."),
        ({"message": "No file"}, "No file"),
    ],
)
def test_a_failed_call_shows_its_reason_without_unfolding(error, reason):
    result = result_of(META, PUBLISH, output("c", {"type": "tool-output-error", **error}), END)
    assert f"failed {reason}" in shown(result, now=1)
    [view] = parsed(card(result))
    view.remove(view.find("details"))
    assert f"failed {reason}" in text_of(view)


@pytest.mark.parametrize(
    ("chunks", "cost"),
    [
        ([META, TASK, turn(9), turn(7), data("usage", costCents=29)], "29¢ (16¢ for 2 turns, 13¢ for workers)"),
        ([META, turn(9), data("usage", costCents=29)], "29¢"),
        ([META, TASK, turn(9), turn(None), data("usage", costCents=29)], "29¢"),
        ([TASK, turn(7), data("usage", costCents=29)], "29¢"),
        ([META, turn(0.1), turn(0.2)], "0.3¢ for 2 turns"),
    ],
)
def test_the_workers_share_is_given_only_where_it_is_known(chunks, cost):
    facts = parsed(card(result_of(*chunks, END))).iterfind(".//*[@class='sp-summary']/span")
    assert [text_of(fact) for fact in facts if "¢" in text_of(fact)] == [cost]


def test_a_wait_shows_its_reason_and_a_countdown():
    result = result_of(META, delta("So far"))
    wait = Span("reconnect", "", "HTTP 429", start=1001, until=1091)
    result = attrs.evolve(result, timeline=[wait], info=attrs.evolve(result.info, started_at=1000))
    assert " 1 s " in shown(result, now=1001)
    assert "Retrying in 1 min 30 s: HTTP 429" in shown(result, now=1001)
    assert "Retrying in 1 s: HTTP 429" in shown(result, now=1090.5)
    assert "Reconnecting: HTTP 429" in shown(result, now=1092)


def test_only_a_stream_that_this_side_stopped_says_so():
    cut = result_of(META, delta("So far"))
    stopped = attrs.evolve(cut, info=attrs.evolve(cut.info, error_code="stopped"))
    assert shown(stopped).startswith("Stopped")
    assert "You or your program stopped it." in stopped.to_markdown()
    assert "stopped" not in shown(cut).lower()
