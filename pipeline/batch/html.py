"""A batch in a notebook: its progress, and its results.

Styles are inline, since a notebook that is not trusted loses its style sheets. Text keeps the theme's colour.
"""

import re
from collections.abc import Mapping
from html import escape
from typing import Any

from ssepipe.batch.progress import Progress
from ssepipe.batch.results import Results, tally
from ssepipe.operators.answer.result import Result
from ssepipe.operators.values.status import Status
from ssepipe.sinks.render.plain import clipped, counted, one_line

_COLOURS = {
    Status.COMPLETED: "#2da44e",
    Status.DECLINED: "#388bfd",
    Status.FAILED: "#e5484d",
    Status.CANCELLED: "#a371f7",
    Status.INCOMPLETE: "#d29922",
}
_MARKS = re.compile(r"\*\*|^#+ ", re.MULTILINE)  # the Markdown that clutters an excerpt most
_FIRST_ROWS = 5
_MOST_ROWS = 10
_MOST_CHARACTERS = 110


class NotebookBar:
    def __init__(self, progress: Progress) -> None:
        from IPython.display import DisplayHandle

        self._progress = progress
        self._handle: Any = DisplayHandle()  # type: ignore[no-untyped-call]
        self._drawn: dict[str, str] | None = None

    def draw(self) -> None:
        progress = self._progress
        notice = progress.notice
        if notice and progress.stopped and progress.over:
            notice += " The rows so far are in the client's last_batch."
        bar = _bar(progress.counts, progress.size, progress.headline, progress.activity) + _notice(notice)
        bundle = {"text/html": _block(bar), "text/plain": f"{progress.headline} {tally(progress.counts)}"}
        if bundle != self._drawn:
            (self._handle.update if self._drawn else self._handle.display)(bundle, raw=True)
            self._drawn = bundle

    def close(self) -> None:
        self.draw()


def results_html(results: Results) -> str:
    """The first rows, and then the first of those that are not whole."""
    places = [place for place, result in enumerate(results) if place < _FIRST_ROWS or not result.status.whole]
    places = list(range(len(results))) if len(results) <= _MOST_ROWS else places[:_MOST_ROWS]
    head = _cells("th", "", "status", "asked", "answer or error")
    rows = "".join(_row(place, results[place]) for place in places)
    more = f"{len(places)} shown · " if len(places) < len(results) else ""
    return _block(
        _bar(results.counts, len(results), counted(len(results), "row"), f"{more}.to_pandas() has them all")
        + _notice(results.stopped and f"Stopped: {results.stopped}.")
        + (f'<table style="margin:8px 0 0"><thead>{head}</thead><tbody>{rows}</tbody></table>' if rows else "")
    )


def _row(place: int, result: Result) -> str:
    asked = result.info.question or result.run_id or ""
    answer = result.error or result.text or "".join(document.content for document in result.documents)
    return _cells(
        "td", str(place), _badge(result.status, result.status), _excerpt(asked), _excerpt(_MARKS.sub("", answer))
    )


def _cells(tag: str, *cells: str) -> str:
    return "<tr>" + "".join(f'<{tag} style="text-align:left">{cell}</{tag}>' for cell in cells) + "</tr>"


def _excerpt(text: str) -> str:
    return _as_text(clipped(one_line(text), _MOST_CHARACTERS))


def _as_text(text: str) -> str:
    # Each of these in an element of its own, or the notebook would typeset what lies between two of them.
    return escape(text).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def _bar(counts: Mapping[Status, int], size: int, headline: str, aside: str) -> str:
    present = [(status, counts[status]) for status in Status if counts.get(status)]
    pieces = "".join(
        f'<div style="width:{count / size:.2%};min-width:2px;background-color:{_COLOURS[status]}"></div>'
        for status, count in present
    )
    track = "display:flex;width:160px;height:8px;border-radius:4px;overflow:hidden;background-color:#8884"
    badges = "".join(_badge(status, f"{count:,} {status}") for status, count in present)
    return (
        '<div style="display:flex;flex-wrap:wrap;align-items:center;gap:4px 12px">'
        f'<div style="{track}">{pieces}</div><b>{headline}</b>{badges}<span style="opacity:0.7">{aside}</span></div>'
    )


def _badge(status: Status, text: str) -> str:
    return f'<span style="white-space:nowrap"><span style="color:{_COLOURS[status]}">●</span> {text}</span>'


def _notice(text: str | None) -> str:
    style = f"margin-top:6px;padding-left:8px;border-left:3px solid {_COLOURS[Status.INCOMPLETE]}"
    return f'<div style="{style}">{_as_text(text)}</div>' if text else ""


def _block(content: str) -> str:
    return f'<div class="ssepipe-batch" style="padding:4px 0">{content}</div>'
