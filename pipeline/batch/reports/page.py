"""A study as one HTML page, with no script and nothing remote: the figures, every answer, and the sources."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from html import escape
from importlib import resources

from ssepipe.batch.design import ARM, REPEAT, TURN
from ssepipe.batch.reports.claims import CITED, INVENTED, UNCITED, UNRESOLVED, Claim, claims
from ssepipe.batch.reports.sources import Bibliography, Listed
from ssepipe.batch.summary import gist, label_text, row_name, subject, tally
from ssepipe.operators.answer.result import Result
from ssepipe.sinks.render import html
from ssepipe.sinks.render.html_writer import OUTWARD, element, plain
from ssepipe.sinks.render.plain import clipped, counted, one_line

_DESIGN = (ARM, REPEAT, TURN)
_FLAGS = {INVENTED: "Invented citation", UNRESOLVED: "Source did not arrive", UNCITED: "No citation"}

_Reviewed = tuple[Result, list[Claim]]


def to_page(results: Sequence[Result], id_labels: Sequence[str], title: str, stopped: str | None) -> str:
    reviewed = [(result, list(claims(result))) for result in results]
    ids = [name for name in id_labels if name not in _DESIGN]
    questions: defaultdict[tuple[str, str], list[_Reviewed]] = defaultdict(list)
    for result, found in reviewed:
        questions[row_name(result, ids), subject(result)].append((result, found))
    cited = [entry for entry in Bibliography(results).most_cited_first() if entry.cited_by]
    counts = tally(Counter(result.status for result in results)) or "none"
    body = element(
        "main",
        "report",
        plain("h1", "", title),
        plain("p", "lead", f"{counted(len(questions), 'question')}. Answers: {counts}."),
        plain("p", "stopped", stopped and f"The batch did not run to its end: {stopped}."),
        _figures(reviewed),
        plain("h2", "", "Answers"),
        *(_question(*heading, answers) for heading, answers in questions.items()),
        plain("h2", "", "Cited sources" if cited else ""),
        element("ol", "bibliography", *map(_source, cited)),
    )
    style = html.style() + resources.files(__package__).joinpath("report.css").read_text("utf-8")
    return html.as_page(title, f"<style>{style}</style>\n{body}")


def _figures(reviewed: list[_Reviewed]) -> str:
    arms: defaultdict[str, list[_Reviewed]] = defaultdict(list)
    for result, found in reviewed:
        arms[label_text(result.info.labels.get(ARM))].append((result, found))
    if not arms:
        return ""
    columns = {arm or ("no arm" if len(arms) > 1 else "all"): _measures(arms[arm]) for arm in sorted(arms)}
    rows = [
        _row("td", name, *(measures[name] for measures in columns.values()))
        for name in next(iter(columns.values()))
        if any(measures[name] for measures in columns.values())
    ]
    return element("table", "figures", element("thead", "", _row("th", "", *columns)), element("tbody", "", *rows))


def _measures(reviewed: list[_Reviewed]) -> dict[str, str]:
    """But for the first, they are of completed answers only, since a cut one would look short and quick."""
    done = [(result, Counter(c.citation for c in found)) for result, found in reviewed if result.status == "completed"]

    def mean(values: Iterable[int]) -> str:
        return f"{statistics.fmean(values):,.1f}" if done else ""

    def median_time(ends: Iterable[float | None]) -> str:
        starts = (result.info.started_at for result, _ in done)
        times = [end - start for start, end in zip(starts, ends, strict=True) if start and end]
        return f"{statistics.median(times):,.2f} s" if times else ""

    return {
        "Completed answers": f"{len(done):,} of {len(reviewed):,}",
        "Cited claims per completed answer": mean(kinds[CITED] for _, kinds in done),
        "Uncited sentences per completed answer": mean(len(result.uncited) for result, _ in done),
        "Completed answers with an invented citation": f"{sum(bool(kinds[INVENTED]) for _, kinds in done):,}",
        "Median time to the first token": median_time(result.first_token_at for result, _ in done),
        "Median time to the end": median_time(result.ended_at for result, _ in done),
    }


def _row(tag: str, *cells: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _question(name: str, asked: str, answers: list[_Reviewed]) -> str:
    answers = sorted(answers, key=lambda answer: _design_order(answer[0]))
    heading = element("h3", "", plain("small", "", name), " ", escape(one_line(asked)))
    return element("section", "", heading, *(_answer(*answer) for answer in answers))


def _design_order(result: Result) -> list[tuple[int, str]]:
    """A store gives its answers in the order that they began, which varies."""
    texts = [label_text(result.info.labels.get(name)) for name in _DESIGN]
    return [(int(text) if text.isdecimal() and len(text) < 10 else 0, text) for text in texts]


def _answer(result: Result, found: list[Claim]) -> str:
    invented = sum(claim.citation == INVENTED for claim in found)
    line = element(
        "summary",
        "",
        plain("b", "", row_name(result, _DESIGN)),
        plain("span", f"outcome {result.status}", result.status),
        plain("span", "outcome failed", f"{invented:,} invented" if invented else ""),
        plain("span", "gist", clipped(result.error or gist(result), 160)),
    )
    # Where nothing is cited, listing every sentence as uncited would only repeat the answer.
    flagged = [c for c in found if c.citation != CITED] if any(c.citation != UNCITED for c in found) else []
    items = (
        element("li", "", plain("b", claim.citation, _FLAGS[claim.citation]), " ", escape(one_line(claim.text)))
        for claim in flagged
    )
    return element("details", "row", line, html.card(result), element("ul", "flags", *items))


def _source(entry: Listed) -> str:
    source = entry.reference
    facts = " · ".join(filter(None, [*source.details, source.category, source.evidence]))
    title = plain("a", "", source.title, href=source.url, **OUTWARD) if source.url else plain("span", "", source.title)
    cited_by = f"cited by {counted(entry.cited_by, 'answer')}"
    return element("li", "", title, " ", plain("small", "", " · ".join(filter(None, [facts, cited_by]))))
