"""The parts of the HTML view that tell what the agent did, rather than what it said."""

from ssepipe.operators.answer.message.values import ToolCall
from ssepipe.operators.answer.result import Result
from ssepipe.sinks.render.html_writer import element, plain
from ssepipe.sinks.render.plain import clipped, counted, one_line

_LIVE_TOOLS = 4
_PREVIEW = 300
_TOOL_STATES = {"output-available": "done", "output-denied": "denied", "approval-requested": "needs approval"}


def summary(result: Result, *, live: bool) -> str:
    """The status, and the figures that go with it."""
    info, run = result.info, result.run
    if not live:
        status = plain("b", f"status {result.status}", result.status.capitalize())
    elif any(span.kind == "reconnect" and span.end is None for span in result.timeline):
        status = plain("b", "status incomplete", "Reconnecting…")
    else:
        status = plain("b", "status live", "Streaming…" if result.ended_at else "Waiting…")
    facts = [info.stream_id if info.parent_id else result.run_id, run and run.meta and run.meta.label]
    if info.started_at and result.ended_at:
        facts.append(f"{max(result.ended_at - info.started_at, 0):,.1f} s")
    if result.citations:
        facts.append(counted(len(result.citations), "citation"))
    if result.usage and result.usage.cost_cents is not None:
        facts.append(f"{result.usage.cost_cents:,} ¢")
    if info.reconnects:
        facts.append(counted(info.reconnects, "reconnect"))
    return element("div", "summary", status, *(" " + plain("span", "", fact) for fact in facts if fact))


def tools(result: Result, *, live: bool) -> str:
    """Live, the latest calls: an update would snap an opened list shut. Afterwards all of them, folded."""
    documents = {document.kind for document in result.documents}
    calls = [call for call in result.tool_calls if call.name not in documents]
    if live:
        earlier = len(calls) - _LIVE_TOOLS
        chips = [_chip(call, "running") for call in calls[-_LIVE_TOOLS:]]
        return element("div", "chips", plain("span", "muted", f"{earlier:,} earlier") if earlier > 0 else "", *chips)
    if not calls:
        return ""
    failed = sum(call.error is not None for call in calls)
    heading = counted(len(calls), "tool call") + (f", {failed:,} failed" if failed else "")
    return element("details", "", plain("summary", "", heading), element("ul", "calls", *map(_call, calls)))


def workers(result: Result) -> str:
    cards = result.run.tasks if result.run else ()
    chips = [_named_state(card.label or card.worker_ref, card.status or "", card.role or "worker") for card in cards]
    return element("div", "chips", *chips)


def progress(result: Result) -> str:
    """What the run is doing, or waiting for."""
    if result.run is None:
        return ""
    lines = [f"Waiting for a reply: {pause.tool_name or pause.kind or 'input'}" for pause in result.run.open_pauses]
    if result.run.progress and result.run.progress.text:
        lines.append(result.run.progress.text)
    return "".join(plain("div", "progress", line) for line in lines)


def _chip(call: ToolCall, unanswered: str) -> str:
    return _named_state(call.name, "failed" if call.error else _TOOL_STATES.get(call.state, unanswered), "tool")


def _named_state(name: str | None, state: str, kind: str) -> str:
    tone = {"done": "completed", "completed": "completed", "failed": "failed", "running": "live", "started": "live"}
    inner = f"{plain('small', 'muted', kind)} {plain('span', '', name)} {plain('small', 'state', state)}"
    return element("span", f"chip {tone.get(state, 'idle')}", inner) + " "


def _call(call: ToolCall) -> str:
    values = {"in": call.input or None, "out": call.error.message if call.error else call.output}
    rows = [
        element("div", "value", plain("small", "muted", name), " ", plain("code", "", clipped(text, _PREVIEW)))
        for name, value in values.items()
        if (text := one_line(value))
    ]
    return element("li", "", _chip(call, "called"), *rows)
