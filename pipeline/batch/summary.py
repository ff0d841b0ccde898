"""The words for a batch's rows, which its views and reports share."""

import re
from collections.abc import Iterable, Mapping

from ssepipe.operators.answer.result import Result
from ssepipe.operators.values.status import Status
from ssepipe.sinks.render.plain import one_line

_MARKS = re.compile(r"\*\*|^ *(#+|[-*>]) ", re.MULTILINE)  # the Markdown that clutters an excerpt most
_HEADINGS = re.compile(r"\A(\s*#+ .*\n)+(?=\s*\S)")
_TABLE_ROWS = re.compile(r"^\|.*", re.MULTILINE)
_EXCERPT = 600  # characters to look at


def tally(counts: Mapping[Status, int]) -> str:
    return ", ".join(f"{counts[status]:,} {status}" for status in Status if counts.get(status))


def row_name(result: Result, id_labels: Iterable[str]) -> str:
    """Such as "id 007, arm plain". Empty for a row without ids."""
    labels = result.info.labels
    return ", ".join(
        f"{one_line(name)} {label_text(labels[name])}" for name in id_labels if labels.get(name) is not None
    )


def label_text(value: object) -> str:
    return "" if value is None else one_line(str(value))


def subject(result: Result) -> str:
    """The question or, for a run or a worker, its name."""
    return result.info.question or (result.stream_id if result.run_id else "")


def gist(result: Result) -> str:
    """The answer from the line of its first cited claim: what comes before that is mostly headings and preamble."""
    whole = result.documents[0] if result.documents and not result.text.strip() else None
    text, citations = (whole.content, whole.citations) if whole else (result.text, result.citations)
    start = text.rfind("\n", 0, min(citation.start for citation in citations)) + 1 if citations else 0
    excerpt = _HEADINGS.sub("", text[start : start + _EXCERPT])
    return one_line(_MARKS.sub("", _TABLE_ROWS.sub("", excerpt).strip() or excerpt))
