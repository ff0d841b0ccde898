"""A `Result` as HTML with no script and nothing remote, for pages and notebooks in light and dark themes."""

import uuid
from functools import cache
from html import escape
from importlib import resources

from ssepipe.operators.answer.result import Result
from ssepipe.sinks.render import html_activity as activity
from ssepipe.sinks.render.body import (
    answer_tokens,
    document_facts,
    document_title,
    document_tokens,
    question_lines,
    source_numbers,
)
from ssepipe.sinks.render.caveats import end_warning, remarks, status_warning
from ssepipe.sinks.render.html_writer import OUTWARD, HtmlWriter, element, plain, write
from ssepipe.sinks.render.plain import clipped, counted, one_line
from ssepipe.sinks.render.references import Reference, references
from ssepipe.sinks.render.titles import tagged

_STRENGTHS = {"Very High": "completed", "High": "completed", "Moderate": "incomplete", "Low": "failed"}
_MAX_HIGHLIGHTS = 200  # a browser scans the whole view for each of these rules
_PAGE = """<!doctype html>
<html><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{}</title></head>
<body style="max-width: 54rem; margin: 2rem auto; padding: 0 1rem">{}</body></html>
"""


def to_html(
    result: Result, *, page: bool = False, question: bool = True, now: float | None = None, anchor: str = ""
) -> str:
    """A fragment with its own style sheet, or a whole `page`. Either is ASCII, so it needs no declared encoding."""
    anchor = anchor or _new_anchor()
    sheet = style() + _highlights(result, anchor)
    fragment = f"<style>{sheet}</style>\n{card(result, question=question, now=now, anchor=anchor)}"
    return as_page(_page_title(result, question), fragment) if page else fragment


def as_page(title: str, body: str) -> str:
    return _ascii(_PAGE.format(escape(title), body))


def card(result: Result, *, question: bool = False, now: float | None = None, anchor: str = "") -> str:
    """The view without its `style`, which a page with many answers needs only once.

    Args:
        result: The answer.
        question: Whether to show the question above it.
        now: The current time, for an answer that is still arriving and so is not yet to be called incomplete.
        anchor: What the ids of the source cards start with. By default it is new, as a page may show an answer twice.
    """
    numbered, live = references(result), now is not None
    anchor = anchor or _new_anchor()
    writer, numbers = HtmlWriter(numbered, anchor), source_numbers(numbered)
    sections = [
        activity.summary(result, now),
        _warning(result) if now is None else activity.stale_warning(now),
        _titled("Question", element("div", "question", escape("\n".join(question_lines(result))))) if question else "",
        activity.tools(result, live=True) if live else "",
        activity.workers(result, live=live),
        element("div", "answer", write(writer, answer_tokens(result, numbers, passage_starts=True))),
        *(
            element(
                "div",
                "answer document",
                plain("h2", "", document_title(document)),
                write(writer, document_tokens(document, numbers)),
                *(plain("p", "", fact) for fact in document_facts(document)),
            )
            for document in result.documents
        ),
        plain("p", f"cut {result.status}", end_warning(result)) if now is None else activity.progress(result, now),
        *(plain("p", "remark", remark) for remark in remarks(result, live=live)),
        _titled("Sources", _sources([reference for reference in numbered if reference.used], anchor)),
        _titled("Ask next", element("ul", "suggestions", *(plain("li", "", text) for text in result.suggestions))),
        "" if live else _not_cited(result, numbered),
        "" if live else activity.tools(result, live=False),
    ]
    # Without the ignore classes, a notebook would read the text between two dollar signs as TeX.
    return _ascii('<div class="ssepipe tex2jax_ignore mathjax_ignore">' + "\n".join(filter(None, sections)) + "</div>")


def _new_anchor() -> str:
    return f"source-{uuid.uuid4().hex[:8]}"


def _highlights(result: Result, anchor: str) -> str:
    """JupyterLab scrolls to a card without making it the `:target`, so the link's focus highlights it too."""
    ids = [f"{anchor}-{reference.number}" for reference in references(result)[:_MAX_HIGHLIGHTS] if reference.used]
    return "".join(f".ssepipe:has([href$={id}]:focus) #{id} {{ --highlight: 2px; }}\n" for id in ids)


def _ascii(html: str) -> str:
    return html.encode("ascii", "xmlcharrefreplace").decode()


def _page_title(result: Result, question: bool) -> str:
    asked = " ".join(question_lines(result)) if question else ""
    names = [asked, *map(document_title, result.documents), result.run_id and f"Run {one_line(result.run_id)}"]
    return clipped(next(filter(None, names), "Answer"), 100)


@cache
def style() -> str:
    return resources.files(__package__).joinpath("view.css").read_text("utf-8")


def _warning(result: Result) -> str:
    if (warning := status_warning(result)) is None:
        return ""
    inner = f"{plain('strong', '', warning.label + '.')} {plain('span', '', warning.explanation)}"
    return element("div", f"warning {result.status}", inner, role="alert")


def _titled(title: str, content: str) -> str:
    return content and plain("div", "label", title) + content


def _not_cited(result: Result, numbered: list[Reference]) -> str:
    as_cards = {card.source.source_id for card in result.cards if card.source}
    unused = [reference for reference in numbered if not reference.used and reference.source_id not in as_cards]
    if not unused:
        return ""
    heading = plain("summary", "", f"{counted(len(unused), 'source')} found but not cited")
    return element("details", "", heading, _sources(unused, ""))


def _sources(numbered: list[Reference], anchor: str) -> str:
    return element("div", "sources", *(_source(reference, anchor) for reference in numbered))


def _source(reference: Reference, anchor: str) -> str:
    address = f"doi:{reference.doi}" if reference.doi else reference.url
    badges = [
        plain("small", "badge", reference.category),
        plain("small", f"badge {_STRENGTHS.get(reference.strength, '')}", reference.evidence),
        plain("a", "address", clipped(address, 90), href=reference.url, **OUTWARD),
    ]
    text = element(
        "div",
        "source-text",
        element("div", "source-title", tagged(reference.title_runs, escape)),
        plain("div", "muted", " · ".join(reference.details)),
        element("div", "badges", " ".join(filter(None, badges))),
    )
    if not reference.used:
        return element("div", "source", text)
    return element("div", "source", plain("b", "number", reference.number), text, id=f"{anchor}-{reference.number}")
