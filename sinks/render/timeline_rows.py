"""Groups the spans of results into the labelled rows of a timeline."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ssepipe.operators.answer.result import Result
from ssepipe.operators.answer.timeline import Span
from ssepipe.operators.values.status import Status
from ssepipe.sinks.render.activity import ToolStates
from ssepipe.sinks.render.plain import clipped, one_line
from ssepipe.sinks.tables.result_rows import tool_spans

_ORDER = ["step", "tool", "pause", "reconnect", "worker"]
_BAD_ENDS = ("failed", "denied", "cancelled", "withdrawn", "unfinished")


class Row(NamedTuple):
    label: str
    category: str  # how its spans ended if that was badly, or else their kind
    bars: list[tuple[float, float]]  # start and length


def timeline_rows(results: list[Result]) -> list[Row]:
    """Each result's rows in turn. A worker's row comes just above the rows of its own stream, if that is there."""
    only_run = sum(result.info.parent_id is None for result in results) == 1
    position = {result.stream_id: index for index, result in enumerate(results)}
    bars: dict[tuple[int, int, str, str], list[tuple[float, float]]] = defaultdict(list)
    for index, result in enumerate(results):
        root = result.info.parent_id or result.stream_id
        prefix = "" if only_run and not result.info.parent_id else f"{stream_name(result)} · "
        for span, state in _with_states(result):
            place, label = (index, [*_ORDER, span.kind].index(span.kind)), prefix + _label(span)
            if span.kind == "worker":  # named for itself, not for the worker that started it
                label = ("" if only_run else f"{clipped(one_line(root), 28)} · ") + _label(span)
                place = (position[own], -1) if (own := f"{root}/{span.key}") in position else place
            label, category = (f"{label} ({state})", state) if state in _BAD_ENDS else (label, span.kind)
            end = span.end or max(result.ended_at or 0, span.start)
            bars[*place, label, category].append((span.start, end - span.start))
    return [Row(*key[2:], bars[key]) for key in sorted(bars, key=lambda key: key[:2])]


def stream_name(result: Result) -> str:
    name = clipped(one_line(result.stream_id.removeprefix(f"{result.info.parent_id}/")), 28)
    return name if result.status is Status.COMPLETED else f"{name} ({result.status.upper()})"


def _with_states(result: Result) -> Iterator[tuple[Span, str]]:
    calls = dict(zip(map(id, tool_spans(result)), map(ToolStates(result).of, result.tool_calls), strict=True))
    workers = {task.worker_ref: task.status for task in (result.run.tasks if result.run else ())}
    for span in result.timeline:
        if span.kind == "tool":
            yield span, calls.get(id(span), "withdrawn")
        elif span.kind == "worker":
            yield span, "unfinished" if (status := workers.get(span.key)) == "started" else status or ""
        else:
            yield span, ""


def _label(span: Span) -> str:
    label = "" if span.kind == "reconnect" else clipped(one_line(span.label), 40)
    if span.kind == "worker":
        return ": ".join(filter(None, [clipped(one_line(span.key), 28), label])) or "workers"
    if span.kind == "pause" and label:
        return f"wait for a reply to {label}"
    return label or f"{span.kind}s"
