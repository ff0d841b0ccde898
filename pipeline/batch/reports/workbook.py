"""The review workbook: each claim beside its sources, with room for a verdict."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import IO, Any, NamedTuple

from ssepipe.batch.reports.claims import CITED, INVENTED, UNCITED, claims
from ssepipe.batch.reports.sources import Bibliography
from ssepipe.batch.summary import subject
from ssepipe.operators.answer.result import Result
from ssepipe.operators.values.errors import UsageError
from ssepipe.operators.values.extras import needs_extra
from ssepipe.sinks.render.plain import showable
from ssepipe.sinks.render.references import Reference

with needs_extra("xlsx"):
    import openpyxl
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.formatting.rule import FormulaRule
    from openpyxl.styles import Alignment, Font, NamedStyle, PatternFill
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

# Excel's own limits.
_MOST_ROWS = 1_048_575
_MOST_UNITS = 32_767  # of UTF-16, in a cell
_MOST_LINKS, _LONGEST_LINK = 65_000, 2_000
_EXACT = 10**15
_CUT = " [CUT: the rest does not fit in a cell]"
_ESCAPE = re.compile(r"_(?=x[0-9A-Fa-f]{4}_)")  # Excel would read `_x0041_` as "A"
_NOT_XML = re.compile("[\ufffe\uffff]")

_ID_WIDTH = 14
_SOURCE = {"source": 44, "author": 14, "journal": 18, "year": 7, "kind": 12, "evidence": 11, "link": 30}
_CLAIMS = {"question": 34, "status": 12, "number": 10, "claim": 50, "citation": 11, "verdict": 16, "notes": 20}
_CLAIMS |= _SOURCE | {"context": 60, "stream_id": 34}
_ANSWERS = {"question": 40, "status": 12, "answer": 100, "error": 30, "cited": 8, "invented": 11, "uncited": 10}
_ANSWERS |= {"stream_id": 34}
_VERDICTS = '"supported,partly supported,not supported,cannot tell"'


class _Link(NamedTuple):
    url: str


def write_workbook(results: Sequence[Result], id_labels: Sequence[str], file: IO[bytes]) -> None:
    labels = list(dict.fromkeys([*id_labels, *(name for result in results for name in result.info.labels)]))
    bibliography = Bibliography()
    claim_rows: list[list[object]] = []
    answer_rows: list[list[object]] = []
    for result in results:
        entries, found = bibliography.add(result), list(claims(result))
        ids, asked = list(map(result.info.labels.get, id_labels)), [subject(result), str(result.status)]
        for number, claim in enumerate(found, 1):
            known = [entries[source.source_id].reference for source in claim.sources]
            for source in [_source_cells(reference) for reference in known] or [[None] * len(_SOURCE)]:
                stated = [number, claim.text, claim.citation, None, None]
                claim_rows.append([*ids, *asked, *stated, *source, claim.context, result.stream_id])
        kinds = Counter(claim.citation for claim in found)
        text = "\n\n".join(filter(None, [result.text, *(document.content for document in result.documents)]))
        facts = [text, result.error, kinds[CITED], kinds[INVENTED], kinds[UNCITED], result.stream_id]
        answer_rows.append([*map(result.info.labels.get, labels), *asked, *facts])
    source_rows = [[entry.cited_by, *_source_cells(entry.reference)] for entry in bibliography.most_cited_first()]
    if max(len(claim_rows), len(answer_rows), len(source_rows)) > _MOST_ROWS:
        raise UsageError(f"a sheet holds at most {_MOST_ROWS:,} rows: write a slice of the results to each workbook")

    book = openpyxl.Workbook(write_only=True)
    top = Alignment(vertical="top", wrap_text=True)
    book.add_named_style(NamedStyle("body", Font(name="Calibri", size=11), alignment=top))
    book.add_named_style(NamedStyle("link", Font(name="Calibri", size=11, color="0563C1"), alignment=top))
    book.add_named_style(NamedStyle("head", Font(name="Calibri", size=11, bold=True), _fill("E5E9F0")))
    review = _sheet(book, "Claims", id_labels, _CLAIMS, len(claim_rows))
    _add_review_aids(review, len(id_labels), len(claim_rows))
    _append(review, claim_rows)
    _append(_sheet(book, "Answers", labels, _ANSWERS, len(answer_rows)), answer_rows)
    _append(_sheet(book, "Sources", (), {"cited by": 11} | _SOURCE, len(source_rows)), source_rows)
    book.save(file)


def _source_cells(source: Reference) -> list[object]:
    kind = source.category or "Paper"
    return [source.title, source.author, source.journal, source.year, kind, source.strength, _Link(source.url)]


def _sheet(book: Any, title: str, labels: Sequence[str], widths: Mapping[str, int], rows: int) -> Any:
    sheet = book.create_sheet(title)
    names = [*(f"label_{name}" if name.lower() in widths else name for name in labels), *widths]
    for place, width in enumerate([*[_ID_WIDTH] * len(labels), *widths.values()], 1):
        sheet.column_dimensions[get_column_letter(place)].width = width
    sheet.freeze_panes = "A2"
    sheet.auto_filter.ref = f"A1:{get_column_letter(len(names))}{rows + 1}"
    sheet.append([_cell(sheet, name, "head") for name in names])
    return sheet


def _add_review_aids(sheet: Any, id_count: int, rows: int) -> None:
    citation, verdict = (
        get_column_letter(id_count + list(_CLAIMS).index(name) + 1) for name in ("citation", "verdict")
    )
    last = max(rows, 1) + 1
    sheet.data_validations.append(DataValidation("list", _VERDICTS, sqref=f"{verdict}2:{verdict}{last}"))
    for word, colour in ((INVENTED, "F8CBCB"), (UNCITED, "FFF2CC")):
        rule = FormulaRule(formula=[f'{citation}2="{word}"'], fill=_fill(colour))  # type: ignore[no-untyped-call]
        sheet.conditional_formatting.add(f"{citation}2:{citation}{last}", rule)


def _fill(colour: str) -> PatternFill:
    return PatternFill("solid", fgColor=colour, bgColor=colour)


def _append(sheet: Any, rows: Iterable[Sequence[object]]) -> None:
    links = 0
    for row in rows:
        cells = []
        for value in row:
            if isinstance(value, _Link):
                cells.append(cell := _cell(sheet, value.url, "link"))
                if value.url and len(value.url) <= _LONGEST_LINK and (links := links + 1) <= _MOST_LINKS:
                    cell.hyperlink = value.url
            else:
                cells.append(_cell(sheet, value, "body"))
        sheet.append(cells)


def _cell(sheet: Any, value: object, style: str) -> Any:
    if value is None or (isinstance(value, str) and not value) or (isinstance(value, float) and math.isnan(value)):
        return None
    is_number = isinstance(value, int | float) and abs(value) < _EXACT
    cell = WriteOnlyCell(sheet, value if is_number else (text := _text(str(value))))  # type: ignore[arg-type]
    cell.style = style
    if not is_number:
        cell.data_type = "s"  # whatever it looks like: never a formula or an error
        if text.lstrip().startswith(("=", "+", "-", "@")):
            cell.quotePrefix = True  # also once the reviewer has edited it
    return cell


def _text(text: str) -> str:
    text = _ESCAPE.sub("_x005F_", _NOT_XML.sub("\ufffd", showable(text)))
    if len(text) > _MOST_UNITS // 2 and len(units := text.encode("utf-16-le")) > 2 * _MOST_UNITS:
        return units[: 2 * (_MOST_UNITS - len(_CUT))].decode("utf-16-le", "ignore") + _CUT
    return text
