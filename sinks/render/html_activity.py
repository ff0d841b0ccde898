"""The parts of the HTML view that show what the agent did, rather than what it said."""

from datetime import datetime
from itertools import islice

from ssepipe.operators.answer.message.values import ToolCall
from ssepipe.operators.answer.result import Result
from ssepipe.sinks.render.activity import (
    NEEDS_ANSWER,
    NEEDS_APPROVAL,
    ToolStates,
    Wait,
    duration,
    failure_reason,
    pause_lines,
    usage_facts,
)
from ssepipe.sinks.render.caveats import was_stopped
from ssepipe.sinks.render.html_writer import element, plain
from ssepipe.sinks.render.plain import clipped, counted, one_line

_MAX_UNFOLDED = 4  # tool calls, and pauses
_PREVIEW = 300  # characters
_TONES = {
    **dict.fromkeys(["done", "completed"], "completed"),
    **dict.fromkeys(["running", "started"], "live"),
    **dict.fromkeys([NEEDS_APPROVAL, NEEDS_ANSWER, "denied", "cancelled", "unfinished"], "incomplete"),
    "failed": "failed",
}


def summary(result: Result, now: float | None) -> str:
    """The status, and the figures that go with it. `now` is given for a stream that is still running."""
    info, run = result.info, result.run
    facts = [info.stream_id if info.parent_id else result.run_id, run and run.meta and run.meta.label, result.model]
    if now is None:
        status = plain("b", f"status {result.status}", "Stopped" if was_stopped(result) else result.status.capitalize())
        if info.started_at and result.ended_at:
            facts.append(f"{max(result.ended_at - info.started_at, 0):,.1f} s")
    else:
        # With its time, this stays true if the view is never drawn again.
        word, tone = _live_status(result)
        status = plain("b", f"status {tone}", f"{word} as of {_local(now):%H:%M:%S}")
        facts.append(duration(now - (info.started_at or now)))
    if result.citations:
        facts.append(counted(len(result.citations), "citation"))
    facts += usage_facts(result)
    if info.reconnects:
        facts.append(counted(info.reconnects, "reconnect"))
    return element("div", "summary", status, *(" " + plain("span", "", fact) for fact in facts if fact))


def _live_status(result: Result) -> tuple[str, str]:
    if Wait.of(result):
        return "Reconnecting", "incomplete"
    if result.run and result.run.open_pauses:
        return "Paused", "incomplete"
    return "Streaming" if result.ended_at else "Waiting", "live"


def _local(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds).astimezone()


def stale_warning(now: float) -> str:
    """The style sheet hides this for the first seconds, so it shows only in a view that is no longer redrawn."""
    text = f"This view has not been updated since {_local(now):%Y-%m-%d %H:%M:%S %Z}. It is not the whole answer."
    return element("div", "stale", plain("div", "warning incomplete", text))


def tools(result: Result, *, live: bool) -> str:
    """While live, the latest calls, since a redraw would close an opened list. Afterwards all of them, folded."""
    documents = {document.kind for document in result.documents}
    calls = [call for call in result.tool_calls if call.name not in documents]
    states = ToolStates(result, live=live)
    if live:
        earlier = len(calls) - _MAX_UNFOLDED
        chips = [_call_chip(call, states) for call in calls[-_MAX_UNFOLDED:]]
        return element("div", "chips", plain("span", "muted", f"{earlier:,} earlier") if earlier > 0 else "", *chips)
    if not calls:
        return ""
    failed = sum(call.error is not None for call in calls)
    heading = counted(len(calls), "tool call") + (f", {failed:,} failed" if failed else "")
    listed = element("ul", "calls", *(_call(call, states) for call in calls))
    notable = [call for call in calls if states.of(call) != "done"][-_MAX_UNFOLDED:]
    chips = [_call_chip(call, states) for call in notable]
    return element("details", "", plain("summary", "", heading), listed) + element("div", "chips notable", *chips)


def workers(result: Result, *, live: bool) -> str:
    chips = []
    for card in result.run.tasks if result.run else ():
        name = ": ".join(filter(None, [card.worker_ref, card.label]))
        state = "unfinished" if card.status == "started" and not live else card.status or ""
        chips.append(_chip(card.role or "worker", name, state))
    return element("div", "chips", *chips)


def progress(result: Result, now: float) -> str:
    """What the stream is doing, or waiting for."""
    wait = Wait.of(result)
    waits = [*islice(pause_lines(result), _MAX_UNFOLDED), wait and wait.describe(now)]
    doing = result.run and result.run.progress and result.run.progress.text
    lines = [plain("div", "progress waiting", clipped(line, _PREVIEW)) for line in waits if line]
    return plain("div", "progress", doing) + "".join(lines)


def _call_chip(call: ToolCall, states: ToolStates) -> str:
    return _chip("tool", call.name, states.of(call), clipped(failure_reason(call), 120))


def _chip(kind: str, name: str, state: str, note: str = "") -> str:
    inner = [plain("small", "muted", kind), plain("span", "", name), plain("small", "state", state)]
    inner.append(plain("small", "", note))
    return element("span", f"chip {_TONES.get(state, 'idle')}", " ".join(filter(None, inner))) + " "


def _call(call: ToolCall, states: ToolStates) -> str:
    outcome = {"error": failure_reason(call)} if call.error else {"out": call.output}
    rows = [
        element("div", "value", plain("small", "muted", name), " ", plain("code", "", clipped(text, _PREVIEW)))
        for name, value in {"in": call.input or None, **outcome}.items()
        if (text := one_line(value))
    ]
    return element("li", "", _chip("tool", call.name, states.of(call)), *rows)
