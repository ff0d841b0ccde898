"""Plots of where a run's time went, on matplotlib."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ssepipe.operators.answer.result import Result
from ssepipe.operators.answer.timeline import Span
from ssepipe.operators.values.errors import UsageError
from ssepipe.operators.values.extras import needs_extra
from ssepipe.operators.values.status import Status
from ssepipe.sinks.render.plain import clipped, one_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SPAN_COLOURS = {"step": "#3b82f6", "tool": "#14b8a6", "pause": "#f59e0b", "worker": "#8b5cf6", "reconnect": "#ef4444"}
_OTHER_COLOUR = "#7a8494"
_STAGE_COLOURS = ["#94a3b8", "#8b5cf6", "#14b8a6", "#f59e0b", "#3b82f6"]
_MOST_ROW_INCHES = 30


def plot_timeline(results: Result | Iterable[Result], *, ax: Axes | None = None) -> Axes:
    """Steps, tools, pauses, workers and reconnects, as this client saw them. Several results share one clock."""
    shown = _listed(results)
    rows: dict[tuple[int, str, str], list[tuple[float, float]]] = defaultdict(list)
    for index, result in enumerate(shown):
        for span in sorted(result.timeline, key=_rank):
            end = span.end or max(result.ended_at or 0, span.start)
            label = "" if span.kind == "reconnect" else span.label or (span.key if span.kind == "worker" else "")
            rows[index, span.kind, label].append((span.start, end - span.start))
    starts = [start for bars in rows.values() for start, _ in bars]
    zero = min([*starts, *(result.info.started_at for result in shown if result.info.started_at)], default=0)
    ax = ax or _new_axes(len(rows))
    names = []
    only_run = sum(result.info.parent_id is None for result in shown) == 1
    for row, ((index, kind, label), bars) in enumerate(rows.items()):
        colour = _SPAN_COLOURS.get(kind, _OTHER_COLOUR)
        # The edge keeps a span of no length visible, and tells apart two that touch.
        shifted = [(start - zero, length) for start, length in bars]
        ax.broken_barh(shifted, (row - 0.3, 0.6), facecolor=(colour, 0.6), edgecolor=colour, linewidth=1.5)
        name = clipped(one_line(label), 40) or f"{kind}s"
        names.append(name if only_run and not shown[index].info.parent_id else f"{_name(shown[index])} · {name}")
    kinds = {kind: _SPAN_COLOURS.get(kind, _OTHER_COLOUR) for _, kind, _ in rows}
    _finish(ax, "Timeline", shown, names, kinds, "seconds since the request")
    return ax


def plot_first_response(results: Result | Iterable[Result], *, ax: Axes | None = None) -> Axes:
    """The stages of each run's time to first response, end to end. A stage that is unknown is named as such."""
    shown = _listed(results)
    timed = [(result, result.run.first_response) for result in shown if result.run]
    if not timed:
        raise UsageError("none of these results is of a run that reports its time to first response")
    colours = dict(zip(timed[0][1].stages, _STAGE_COLOURS, strict=True))
    ax = ax or _new_axes(len(timed))
    for row, (_, response) in enumerate(timed):
        at = 0.0
        for stage, duration in response.stages.items():
            if duration is not None:
                ax.barh(row, duration, 0.6, at, color=colours[stage], hatch="//" if response.degraded else None)
                at += duration
        unknown = ", ".join(_words(stage) for stage, duration in response.stages.items() if duration is None)
        notes = [f"{at:,.0f} ms" if at or not unknown else "", unknown and f"unknown: {unknown}"]
        note = "; ".join(filter(None, [*notes, "degraded" if response.degraded else ""]))
        ax.annotate(note, (at, row), (5, 0), textcoords="offset points", va="center", fontsize="small")
    ax.margins(x=0.12)
    _finish(ax, "Time to first response", shown, [_name(result) for result, _ in timed], colours, "milliseconds")
    return ax


def _listed(results: Result | Iterable[Result]) -> list[Result]:
    return [results] if isinstance(results, Result) else list(results)


def _rank(span: Span) -> int:
    return [*_SPAN_COLOURS, span.kind].index(span.kind)


def _name(result: Result) -> str:
    name = clipped(one_line(result.stream_id.removeprefix(f"{result.info.parent_id}/")), 28)
    return name if result.status is Status.COMPLETED else f"{name} ({result.status.upper()})"


def _words(name: str) -> str:
    return name.replace("_", " ")


def _new_axes(rows: int) -> Axes:
    with needs_extra("plots"):
        from matplotlib import pyplot
    return pyplot.subplots(figsize=(9, 1.5 + min(0.32 * rows, _MOST_ROW_INCHES)), layout="constrained")[1]


def _finish(ax: Axes, title: str, shown: list[Result], rows: list[str], legend: dict[str, str], unit: str) -> None:
    from matplotlib.patches import Patch

    as_text: dict[str, Any] = {"parse_math": False, "usetex": False}  # the service chose these names
    unfinished = dict.fromkeys(result.status.upper() for result in shown if result.status is not Status.COMPLETED)
    ax.set_title(title, loc="left", fontweight="bold", pad=26)
    ax.set_title(", ".join(unfinished), loc="right", fontweight="bold", pad=26, color=_SPAN_COLOURS["reconnect"])
    ax.set_yticks(range(len(rows)), rows, **as_text)
    ax.set_ylim(max(len(rows), 1) - 0.4, -0.6)
    ax.set_xlim(left=0)
    ax.set_xlabel(unit)
    ax.tick_params(length=0)
    ax.set_axisbelow(True)
    ax.grid(axis="x", alpha=0.25)
    ax.spines[:].set_visible(False)
    patches = [Patch(color=colour, label=_words(name)) for name, colour in legend.items()]
    placing: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0, "borderpad": 0.2}
    ax.legend(handles=patches, ncols=max(len(patches), 1), frameon=False, handlelength=0.9, **placing)
