"""Plots of where a run's time went, on matplotlib."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ssepipe.operators.answer.result import Result
from ssepipe.operators.values.errors import UsageError
from ssepipe.operators.values.extras import needs_extra
from ssepipe.operators.values.status import Status
from ssepipe.sinks.render.timeline_rows import stream_name, timeline_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = {"step": "#3b82f6", "tool": "#14b8a6", "pause": "#f59e0b", "worker": "#8b5cf6", "reconnect": "#475569"}
_COLOURS |= {"failed": "#ef4444", "denied": "#92400e", "cancelled": "#db2777", "withdrawn": "#9ca3af"}
_COLOURS |= {"unfinished": "#ca8a04"}
_OTHER_COLOUR = "#7a8494"
_STAGE_COLOURS = ["#94a3b8", "#8b5cf6", "#14b8a6", "#f59e0b", "#3b82f6"]
_MAX_ROW_INCHES = 30


def plot_timeline(results: Result | Iterable[Result], *, ax: Axes | None = None) -> Axes:
    """Draw steps, tool calls, pauses, workers and reconnects, at the times when this client saw them.

    Calls and workers that failed, were denied or withdrawn, or did not finish have rows and colours of their own.

    Args:
        results: One result, or several that then share one clock.
        ax: The matplotlib axes to draw on. By default, those of a new figure.
    """
    shown = _listed(results)
    rows = timeline_rows(shown)
    starts = [start for row in rows for start, _ in row.bars]
    zero = min([*starts, *(result.info.started_at for result in shown if result.info.started_at)], default=0)
    ax = ax or _new_axes(len(rows))
    for index, row in enumerate(rows):
        colour = _COLOURS.get(row.category, _OTHER_COLOUR)
        fill = (colour, 0 if row.category == "withdrawn" else 0.6)
        bars = [(start - zero, length) for start, length in row.bars]
        # The edge keeps a span of no length visible, and tells apart two that touch.
        ax.broken_barh(bars, (index - 0.3, 0.6), facecolor=fill, edgecolor=colour, linewidth=1.5)
    categories = sorted({row.category for row in rows}, key=lambda name: ([*_COLOURS, name].index(name), name))
    legend = {name: _COLOURS.get(name, _OTHER_COLOUR) for name in categories}
    _finish(ax, "Timeline", shown, [row.label for row in rows], legend, "seconds since the request")
    return ax


def plot_first_response(results: Result | Iterable[Result], *, ax: Axes | None = None) -> Axes:
    """Draw the stages of each run's time to first response, end to end. Unknown stages are named beside the bar.

    Args:
        results: One result or several. Those that are not of a run are left out.
        ax: The matplotlib axes to draw on. By default, those of a new figure.

    Raises:
        UsageError: None of the results is of a run.
    """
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
    _finish(ax, "Time to first response", shown, [stream_name(result) for result, _ in timed], colours, "milliseconds")
    return ax


def _listed(results: Result | Iterable[Result]) -> list[Result]:
    return [results] if isinstance(results, Result) else list(results)


def _words(name: str) -> str:
    return name.replace("_", " ")


def _new_axes(rows: int) -> Axes:
    with needs_extra("plots"):
        from matplotlib import pyplot
    return pyplot.subplots(figsize=(10, 1.5 + min(0.28 * rows, _MAX_ROW_INCHES)), layout="constrained")[1]


def _finish(ax: Axes, title: str, shown: list[Result], rows: list[str], legend: dict[str, str], unit: str) -> None:
    from matplotlib.patches import Patch

    as_text: dict[str, Any] = {"parse_math": False, "usetex": False}  # the service chose these names
    unfinished = dict.fromkeys(result.status.upper() for result in shown if result.status is not Status.COMPLETED)
    ax.set_title(title, loc="left", fontweight="bold", pad=26)
    ax.set_title(", ".join(unfinished), loc="right", fontweight="bold", pad=26, color=_COLOURS["failed"])
    ax.set_yticks(range(len(rows)), rows, **as_text)
    ax.set_ylim(max(len(rows), 1) - 0.4, -0.6)
    ax.set_xlim(left=0)
    ax.set_xlabel(unit)
    ax.tick_params(length=0)
    ax.set_axisbelow(True)
    ax.grid(axis="x", alpha=0.25)
    ax.spines[:].set_visible(False)
    patches = [Patch(color=colour, fill=name != "withdrawn", label=_words(name)) for name, colour in legend.items()]
    placing: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0, "borderpad": 0.2}
    spacing: dict[str, Any] = {"handlelength": 0.9, "handletextpad": 0.4, "columnspacing": 1, "fontsize": "small"}
    ax.legend(handles=patches, ncols=max(len(patches), 1), frameon=False, **placing, **spacing)
