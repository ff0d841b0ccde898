"""What a stream is doing and what it cost, in the words that the HTML and terminal views share."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ssepipe.operators.answer.message.values import ToolCall
from ssepipe.operators.answer.result import Result
from ssepipe.operators.answer.timeline import Span
from ssepipe.sinks.render.plain import counted, one_line

NEEDS_APPROVAL, NEEDS_ANSWER = "needs approval", "needs an answer"
_TOOL_STATES = {"output-available": "done", "output-denied": "denied", "approval-requested": NEEDS_APPROVAL}


class ToolStates:
    """Names the state of each of a result's tool calls. `live` is for a stream that is still running."""

    def __init__(self, result: Result, *, live: bool = False) -> None:
        # A whole answer may end in calls that are the application's to run.
        self._no_outcome = "running" if live else "called" if result.status.whole else "unfinished"
        own_refs = (None, result.run and result.run.meta and result.run.meta.worker_ref)
        self._waiting = {
            pause.opened.tool_call_id: NEEDS_ANSWER if pause.kind == "question" else NEEDS_APPROVAL
            for pause in (result.run.open_pauses if result.run else ())
            if pause.opened and pause.opened.worker_ref in own_refs
        }

    def of(self, call: ToolCall) -> str:
        if call.error:
            return "failed"
        if call.approved is False:
            return "denied"
        return _TOOL_STATES.get(call.state) or self._waiting.get(call.id, self._no_outcome)


def failure_reason(call: ToolCall) -> str:
    """All that a failed call's error says. Any of its fields may be missing."""
    if call.error is None:
        return ""
    return ": ".join(filter(None, map(one_line, (call.error.code, call.error.message, call.error.action))))


def pause_lines(result: Result) -> Iterator[str]:
    """What the run is waiting for a person to do."""
    for pause in result.run.open_pauses if result.run else ():
        awaited = "an answer" if pause.kind == "question" else "approval"
        subject = one_line((pause.request and pause.request.preview) or pause.tool_name)
        yield ": ".join(filter(None, [f"Waiting for {awaited}", subject]))


class Wait(NamedTuple):
    """A wait for the next connection."""

    cause: str
    until: float | None

    @classmethod
    def of(cls, result: Result) -> "Wait | None":
        span = next((span for span in reconnect_spans(result) if span.end is None), None)
        return cls(one_line(span.label), span.until) if span else None

    def describe(self, now: float) -> str:
        left = math.ceil((self.until or now) - now)
        return f"Retrying in {duration(left)}: {self.cause}" if left > 0 else f"Reconnecting: {self.cause}"


def reconnect_spans(result: Result) -> list[Span]:
    return [span for span in result.timeline if span.kind == "reconnect"]


def duration(seconds: float) -> str:
    """In whole seconds."""
    minutes, seconds = divmod(max(int(seconds), 0), 60)
    return f"{minutes:,} min {seconds} s" if minutes else f"{seconds} s"


def usage_facts(result: Result) -> Iterator[str]:
    """The tokens and the cost, with the workers' share of a run's receipt."""
    usage = result.usage
    if usage and usage.input_tokens is not None and usage.output_tokens is not None:
        yield f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
    total, own = usage.cost_cents if usage else None, _cost_of_turns(result)
    turns = counted(len(result.turns), "turn")
    if total is None:
        if own is not None:
            yield f"{_cents(own)} for {turns}"
    elif own is not None and total > own and result.run and result.run.tasks:
        yield f"{_cents(total)} ({_cents(own)} for {turns}, {_cents(total - own)} for workers)"
    else:
        yield _cents(total)


def _cost_of_turns(result: Result) -> float | None:
    """None unless every turn since the beginning has a cost."""
    costs = [turn.usage.cost_cents for turn in result.turns if turn.usage and turn.usage.cost_cents is not None]
    has_beginning = result.run and result.run.meta and result.info.after is None
    return sum(costs) if has_beginning and costs and len(costs) == len(result.turns) else None


def _cents(cost: float) -> str:
    return f"{cost:,.10g}¢"
