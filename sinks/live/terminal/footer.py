"""What follows the answer: workers, references, reconnects and the status."""

from collections.abc import Callable, Iterator, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Column, Table
from rich.text import Text

from ssepipe.operators.answer.result import Result
from ssepipe.operators.values.status import Status
from ssepipe.sinks.render.activity import Wait, duration, pause_lines, reconnect_spans, usage_facts
from ssepipe.sinks.render.caveats import remarks, status_warning
from ssepipe.sinks.render.plain import counted, one_line
from ssepipe.sinks.render.references import Reference

_MAX_RECONNECTS = 3
_TASK_ICONS = {"completed": ("✓", "green"), "failed": ("✗", "red"), "cancelled": ("✗", "yellow")}
_STRENGTH_COLOURS = {"Very High": "green", "High": "green", "Moderate": "yellow", "Low": "red"}


def workers(result: Result, limit: int | None = None) -> Iterator[RenderableType]:
    rows = [
        (
            Text(*_TASK_ICONS.get(task.status or "", ("○", "dim"))),
            Text.assemble(one_line(task.label or task.role), (f"  {one_line(task.worker_ref)}", "dim")),
            Text("" if limit else one_line(task.summary), "dim"),
        )
        for task in list(result.run.tasks if result.run else ())[-(limit or 0) :]
    ]
    yield from _section("Workers", rows)


def reference_list(numbered: list[Reference], limit: int | None = None) -> Iterator[RenderableType]:
    """With `limit`, only the titles of the latest."""
    rows = [
        (Text(f"[{reference.number}]", "cyan"), Text(reference.title), *(() if limit else _details(reference)))
        for reference in [reference for reference in numbered if reference.used][-(limit or 0) :]
    ]
    yield from _section("References", rows)


def _details(reference: Reference) -> tuple[Text, Text]:
    facts = [Text(fact, "dim") for fact in [*reference.details, reference.category]]
    facts.append(Text(reference.evidence, _STRENGTH_COLOURS.get(reference.strength, "dim")))
    return Text.assemble((" · ", "dim")).join(filter(None, facts)), Text(reference.url, "dim")


def _section(title: str, rows: Sequence[tuple[Text, ...]]) -> Iterator[RenderableType]:
    """Each row is a marker, and the lines to put beside it."""
    grid = Table.grid(Column(justify="right", no_wrap=True), Column(overflow="fold"), padding=(0, 1))
    for marker, *lines in rows:
        grid.add_row(marker, Text("\n").join(filter(None, lines)))
    if rows:
        yield Group(Text(title, "bold"), grid)


def reconnects(result: Result, *, live: bool = False) -> Iterator[Text]:
    # The status line of a live view shows the current wait.
    spans = [span for span in reconnect_spans(result) if span.end or not live]
    if (earlier := len(spans) - _MAX_RECONNECTS) > 0:
        yield Text(f"↻ {earlier:,} earlier", "yellow")
    for span in spans[-_MAX_RECONNECTS:]:
        began = max(span.start - (result.info.started_at or span.start), 0)
        yield Text.assemble((f"↻ Reconnect at {began:.1f} s", "yellow"), (f"  {one_line(span.label)}", "dim"))


def activity(result: Result) -> Callable[[float], Text]:
    """What a running stream is doing, as a function of the time, so that its clock runs between updates."""
    wait, pause, started_at = Wait.of(result), next(pause_lines(result), ""), result.info.started_at
    progress = result.run and result.run.progress and result.run.progress.text
    doing = one_line(progress) or ("Streaming" if result.info.taken else "Connecting")

    def line(now: float) -> Text:
        waiting = wait.describe(now) if wait else pause
        clock = f"{duration(now - started_at)} · " if started_at else ""
        return Text.assemble((clock, "dim"), (waiting, "bold yellow") if waiting else (doing, "cyan"))

    return line


def verdict(result: Result) -> Iterator[RenderableType]:
    """How a stream ended."""
    yield from (Text(f"! {one_line(remark)}", "yellow") for remark in [*remarks(result), *result.problems])
    facts = Text(" · ".join(_facts(result)), "dim")
    if warning := status_warning(result):
        colour = "red" if result.status is Status.FAILED else "yellow"
        title = Text(f" {warning.label} ", f"bold reverse {colour}")
        body = Text("\n").join(filter(None, [Text(warning.explanation), facts]))
        yield Panel(body, box.HEAVY, title=title, title_align="left", border_style=colour)
    else:
        yield Text.assemble((" COMPLETED ", "bold reverse green"), " ", facts)


def _facts(result: Result) -> Iterator[str]:
    if result.info.reconnects:
        yield counted(result.info.reconnects, "reconnect")
    yield from usage_facts(result)
    if result.run_id or result.thread_id:
        yield one_line(f"run {result.run_id}" if result.run_id else f"thread {result.thread_id}")
