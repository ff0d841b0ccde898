"""What follows the answer: workers, references, reconnects and the status."""

from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Column, Table
from rich.text import Text

from ssepipe.operators.answer.result import Result
from ssepipe.operators.answer.timeline import Span
from ssepipe.operators.values.status import Status
from ssepipe.sinks.render.caveats import remarks, status_warning
from ssepipe.sinks.render.plain import counted, one_line
from ssepipe.sinks.render.references import Reference

_MOST_RECONNECTS = 3
_TASK_ICONS = {"completed": ("✓", "green"), "failed": ("✗", "red"), "cancelled": ("✗", "yellow")}
_STRENGTH_COLOURS = {"Very High": "green", "High": "green", "Moderate": "yellow", "Low": "red"}


def workers(result: Result, most: int | None = None) -> Iterator[RenderableType]:
    rows = [
        (
            Text(*_TASK_ICONS.get(task.status or "", ("○", "dim"))),
            Text.assemble(one_line(task.label or task.role), (f"  {one_line(task.worker_ref)}", "dim")),
            Text("" if most else one_line(task.summary), "dim"),
        )
        for task in list(result.run.tasks if result.run else ())[-(most or 0) :]
    ]
    yield from _section("Workers", rows)


def reference_list(numbered: list[Reference], most: int | None = None) -> Iterator[RenderableType]:
    """With `most`, only the titles of the latest."""
    rows = [
        (Text(f"[{reference.number}]", "cyan"), Text(reference.title), *(() if most else _details(reference)))
        for reference in [reference for reference in numbered if reference.used][-(most or 0) :]
    ]
    yield from _section("References", rows)


def _details(reference: Reference) -> tuple[Text, Text]:
    facts = [Text(fact, "dim") for fact in [*reference.details, reference.category]]
    facts.append(Text(reference.evidence, _STRENGTH_COLOURS.get(reference.strength, "dim")))
    address = "" if reference.url == reference.title else reference.url
    return Text.assemble((" · ", "dim")).join(filter(None, facts)), Text(address, "dim")


def _section(title: str, rows: Sequence[tuple[Text, ...]]) -> Iterator[RenderableType]:
    """Each row is a marker, and the lines to put beside it."""
    grid = Table.grid(Column(justify="right", no_wrap=True), Column(overflow="fold"), padding=(0, 1))
    for marker, *lines in rows:
        grid.add_row(marker, Text("\n").join(filter(None, lines)))
    if rows:
        yield Group(Text(title, "bold"), grid)


def reconnects(result: Result) -> Iterator[Text]:
    spans = _reconnect_spans(result)
    if (earlier := len(spans) - _MOST_RECONNECTS) > 0:
        yield Text(f"↻ {earlier:,} earlier", "yellow")
    for span in spans[-_MOST_RECONNECTS:]:
        began = max(span.start - (result.info.started_at or span.start), 0)
        yield Text.assemble((f"↻ Reconnect at {began:.1f} s", "yellow"), (f"  {one_line(span.label)}", "dim"))


def _reconnect_spans(result: Result) -> list[Span]:
    return [span for span in result.timeline if span.kind == "reconnect"]


def activity(result: Result) -> Text:
    """What a running stream is doing."""
    if any(span.end is None for span in _reconnect_spans(result)):
        return Text("Reconnecting", "bold yellow")
    if result.run and (pauses := result.run.open_pauses):
        awaited = "an answer" if pauses[0].kind == "question" else "approval"
        preview = pauses[0].request and pauses[0].request.preview
        return Text(f"Waiting for {awaited}: {one_line(preview or pauses[0].tool_name)}", "bold yellow")
    progress = result.run and result.run.progress and result.run.progress.text
    return Text(one_line(progress) or ("Streaming" if result.info.taken else "Connecting"), "cyan")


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
    if usage := result.usage:
        if usage.input_tokens is not None and usage.output_tokens is not None:
            yield f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
        if usage.cost_cents is not None:
            yield f"{usage.cost_cents:,}¢"
    if result.run_id or result.thread_id:
        yield one_line(f"run {result.run_id}" if result.run_id else f"thread {result.thread_id}")
