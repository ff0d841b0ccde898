"""The cells of an XLSX sheet, as the text that the spreadsheet shows."""

import io
import re
import warnings
from collections import defaultdict
from datetime import datetime, time
from typing import Any

from ssepipe.batch.columns import Columns
from ssepipe.batch.grid import Grid, Line, find_header
from ssepipe.operators.values.errors import UsageError
from ssepipe.operators.values.extras import needs_extra

with needs_extra("xlsx"):
    import openpyxl
    from openpyxl.cell.rich_text import CellRichText, TextBlock
    from openpyxl.utils.escape import unescape

_RAISED = dict(zip("0123456789+-\u2212\u2013() ", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁽⁾ ", strict=True))


def read_sheet(data: bytes, columns: Columns, sheet: str | None) -> Grid:
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles and drop-down lists
            # Not read-only, since that mode drops the formatting of some cells' text.
            book = openpyxl.load_workbook(io.BytesIO(data), data_only=True, rich_text=True)
            shown = [s for s in book.worksheets if s.title == sheet or (sheet is None and s.sheet_state == "visible")]
            grids = {worksheet.title: _grid(worksheet) for worksheet in shown}
    except Exception:  # a damaged file raises whatever the zip and XML readers do
        raise UsageError("it is not an XLSX workbook, or it has a password: save it again as .xlsx or .csv") from None
    if sheet is not None and not grids:
        raise UsageError(f"sheet={sheet!r} names no sheet (found {_listed(book.sheetnames)})")
    filled = [name for name, grid in grids.items() if grid]
    candidates = [name for name in filled if find_header(grids[name], columns)] or filled
    if len(candidates) > 1:
        raise UsageError(f"several sheets could be meant: choose one with sheet= (found {_listed(candidates)})")
    return grids[candidates[0]] if candidates else []


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names))


def _grid(worksheet: Any) -> Grid:
    rows: defaultdict[int, dict[int, str]] = defaultdict(dict)
    # `iter_rows` would make every cell up to the last one that has a style, which may be millions.
    for (row, column), cell in worksheet._cells.items():
        if text := _text(cell):
            rows[row][column] = text
    width = max(map(max, rows.values()), default=0)
    return [Line(row, [rows[row].get(column, "") for column in range(1, width + 1)]) for row in sorted(rows)]


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, CellRichText):
        value = "".join(_run_text(run) if isinstance(run, TextBlock) else str(run) for run in value)
    if isinstance(value, str):
        return unescape(value).replace("\r\n", "\n").strip()
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, int | float) and value == int(value):
        padded = re.fullmatch("0+", cell.number_format or "")  # 7 in the format 000 is shown as 007
        return str(int(value)).zfill(padded.end() if padded else 0)
    return str(value)


def _run_text(run: TextBlock) -> str:
    """Raised text stays raised, since 10 to the power of 9 is not 109. The ending of "2nd" is no power."""
    text = run.text
    if run.font.vertAlign != "superscript" or text.strip() in ("", "st", "nd", "rd", "th", "®", "™", "°", "*"):
        return text
    return "".join(map(_RAISED.__getitem__, text)) if set(text) <= _RAISED.keys() else f"^({text})"
