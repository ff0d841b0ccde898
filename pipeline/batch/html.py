"""A batch's bar and table in a notebook.

Styles are inline, since a notebook that is not trusted loses its style sheets. Text keeps the theme's colour.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from html import escape

from ssepipe.batch.summary import gist, label_text, subject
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
_FIRST_ROWS = 6
_MOST_ROWS = 12
_ROW = "display:flex;flex-wrap:wrap;align-items:center;gap:4px 12px"


def table(results: Sequence[Result], id_labels: Sequence[str], from_store: int, notes: Iterable[str]) -> str:
    """The first rows, and then the first of those that are not whole. It has no bar, since the progress above has."""
    places = [place for place, result in enumerate(results) if place < _FIRST_ROWS or not result.status.whole]
    places = list(range(len(results))) if len(results) <= _MOST_ROWS else places[:_MOST_ROWS]
    head = _cells("th", "", *map(_as_text, id_labels), "status", "asked", "answer or error", "citations")
    rows = "".join(_row(place, results[place], id_labels) for place in places)
    asides = [f"{from_store:,} from the store"] if from_store else []
    asides += [f"{len(places)} shown, and .to_pandas() has them all"] if len(places) < len(results) else []
    counts = _counts(Counter(result.status for result in results), counted(len(results), "row"), " · ".join(asides))
    style = "margin:0 0 6px;table-layout:auto"
    return block(
        (f'<table style="{style}"><thead>{head}</thead><tbody>{rows}</tbody></table>' if rows else "")
        + f'<div style="{_ROW};font-size:12px">{counts}</div>'
        + "".join(map(notice, notes))
    )


def _row(place: int, result: Result, id_labels: Sequence[str]) -> str:
    ids = [_excerpt(label_text(result.info.labels.get(name)), 40) for name in id_labels]
    return _cells(
        "td",
        f'<span style="opacity:0.6">{place}</span>',
        *(f'<span style="white-space:nowrap">{text}</span>' for text in ids),
        _badge(result.status, result.status),
        _excerpt(subject(result), 90),
        _excerpt(result.error or gist(result), 180),
        str(len(result.citations) + sum(len(document.citations) for document in result.documents)),
    )


def _cells(tag: str, *cells: str) -> str:
    return "<tr>" + "".join(f'<{tag} style="text-align:left;vertical-align:top">{c}</{tag}>' for c in cells) + "</tr>"


def _excerpt(text: str, length: int) -> str:
    return _as_text(clipped(one_line(text), length))


def _as_text(text: str) -> str:
    # Each of these in an element of its own, or the notebook would typeset what lies between two of them.
    return escape(text).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def bar(counts: Mapping[Status, int], size: int, headline: str, aside: str) -> str:
    pieces = "".join(
        f'<div style="width:{counts[status] / size:.2%};min-width:2px;background-color:{_COLOURS[status]}"></div>'
        for status in Status
        if counts.get(status)
    )
    track = "display:flex;width:160px;height:8px;border-radius:4px;overflow:hidden;background-color:#8884"
    return f'<div style="{_ROW}"><div style="{track}">{pieces}</div>{_counts(counts, headline, aside)}</div>'


def _counts(counts: Mapping[Status, int], headline: str, aside: str) -> str:
    badges = "".join(_badge(status, f"{counts[status]:,} {status}") for status in Status if counts.get(status))
    return f'<b>{headline}</b>{badges}<span style="opacity:0.7">{aside}</span>'


def _badge(status: Status, text: str) -> str:
    return f'<span style="white-space:nowrap"><span style="color:{_COLOURS[status]}">●</span> {text}</span>'


def notice(text: str | None) -> str:
    style = f"margin-top:6px;padding-left:8px;border-left:3px solid {_COLOURS[Status.INCOMPLETE]}"
    return f'<div style="{style}">{_as_text(text)}</div>' if text else ""


def block(content: str) -> str:
    return f'<div class="ssepipe-batch" style="padding:4px 0">{content}</div>'
