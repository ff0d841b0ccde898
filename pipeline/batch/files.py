"""Reads a file of questions, by its suffix."""

import csv
import io
import json
import os
import re
from pathlib import Path
from typing import Any, TypedDict

from ssepipe.batch.columns import Columns
from ssepipe.batch.grid import Grid, Line, find_header, looks_titled, records, require_no_header
from ssepipe.operators.values.errors import UsageError

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\0"  # which no text has
_FENCE = re.compile(r"^```\w* *$", re.MULTILINE)  # around what was pasted from a chat
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:|\s*\[\s*"')  # under another suffix, or none


class FileOptions(TypedDict, total=False):
    encoding: str  # UTF-8 by default
    separator: str  # by default, whichever splits the header
    sheet: str  # by default, the one that has the column
    header: bool  # False: the file has no row of names, and its columns are called A, B, C...


def read_file(given: str | os.PathLike[str] | io.IOBase, columns: Columns, options: FileOptions) -> list[Any]:
    """The rows of a file, which may be an open one. Each is a string or a dict."""
    place = str(getattr(given, "name", "the file")) if isinstance(given, io.IOBase) else os.path.expanduser(given)
    path = Path(place)
    suffix = path.suffix.lower()
    try:
        data = given.read() if isinstance(given, io.IOBase) else path.read_bytes()
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or type(error).__name__
        if re.fullmatch(r"\.[a-z]+", suffix):
            raise UsageError(f"cannot read {path.name}: {reason}") from None
        # It may be a question that was taken for a path, and those stay out of messages.
        advice = ". A string is a path; put single items in a list" if isinstance(given, str) else ""
        raise UsageError(f"cannot read the file: {reason}{advice}") from None
    try:
        rows = _read(data.encode() if isinstance(data, str) else data, suffix, columns, options)
        if not rows:
            raise UsageError("it has no rows")
    except UsageError as error:
        raise type(error)(f"{path.name}: {error.cause}") from None
    return rows


def _read(data: bytes, suffix: str, columns: Columns, options: FileOptions) -> list[Any]:
    header = options.get("header", True)
    if suffix in (".xlsx", ".xlsm") or (not suffix and data.startswith(b"PK\x03\x04")):
        from ssepipe.batch.workbook import read_sheet

        return _of_sheet(read_sheet(data, columns, options.get("sheet")), columns, header)
    if suffix not in (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".txt", ".text", ".md", ""):
        raise UsageError("this kind of file is not read: save it as .csv, .xlsx, .jsonl or .txt")
    text = _decode(data, options.get("encoding", "utf-8"))
    if suffix in (".jsonl", ".ndjson", ".json") or _JSON.match(text):
        return _of_json(text)
    separator = options.get("separator")
    if separator is not None and (len(separator := separator.replace("\\t", "\t")) != 1 or separator in '"\r\n'):
        raise UsageError("separator= takes one character, such as ';'")
    return _of_text(text, separator or _SEPARATORS, columns, header, is_csv=suffix in (".csv", ".tsv"))


def _decode(data: bytes, encoding: str) -> str:
    advice = "save it as UTF-8, or name its encoding, such as encoding='cp1252' or encoding='utf-16'"
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding).read()
    except LookupError:
        raise UsageError(f"encoding={encoding!r} is not known") from None
    except UnicodeError:
        raise UsageError(f"it is not {encoding} text: {advice}") from None
    if _NO_SEPARATOR in text:
        raise UsageError(f"it holds NUL bytes, so it is not {encoding} text: {advice}")
    text = text.removeprefix("\ufeff")
    return _FENCE.sub("", text) if text.startswith("```") else text


def _of_json(text: str) -> list[Any]:
    """One value after another, however they are laid out, or one array of them."""
    values: list[Any] = []
    decoder, start, end = json.JSONDecoder(), re.compile(r"[^\s\ufeff]"), 0
    while found := start.search(text, end):
        try:
            value, end = decoder.raw_decode(text, found.start())
        except (ValueError, RecursionError):
            line = text.count("\n", 0, found.start()) + 1
            raise UsageError(f"the value that starts on line {line} is not valid JSON") from None
        values.append(value)
    match values:
        case [list(items)] | [{"questions": list(items)}]:
            return items
    return values


def _of_sheet(grid: Grid, columns: Columns, header: bool) -> list[Any]:
    found = find_header(grid, columns) if header else None
    if header and not found:
        require_no_header(grid, columns, is_table=any(len(line.filled) > 1 for line in grid))
    return records(grid, found, columns)


def _of_text(text: str, separators: str, columns: Columns, header: bool, *, is_csv: bool) -> list[Any]:
    grids = {separator: _split(text, separator) for separator in separators}
    tabular = [separator for separator, grid in grids.items() if _is_table(grid)]
    found, separator = None, _NO_SEPARATOR
    if header:
        headers = [(find_header(grid, columns), separator) for separator, grid in grids.items()]
        found, separator = max(headers, key=lambda pair: (len(pair[0].filled), len(pair[0].cells)) if pair[0] else ())
        if not found or len(found.cells) == 1:  # in a single column, commas belong to the questions
            separator = _NO_SEPARATOR
    elif columns.column or columns.id_column:
        separator = (tabular or separators)[0]
    if is_csv or separator != _NO_SEPARATOR:
        grid = _split(text, separator, strict=True)
    else:
        grid = [Line(number, [line.strip()]) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if header and not found and (is_csv or columns.column or looks_titled(grid, columns) or _has_cells(grids)):
        require_no_header(grids[tabular[0]] if tabular else grid, columns, is_table=bool(tabular))
    if found and separator == ",":
        _require_uncut(text.split("\n"), grid, found, columns)
    return records(grid, found, columns)


def _require_uncut(lines: list[str], grid: Grid, header: Line, columns: Columns) -> None:
    """A typed question with a comma and no quotes can fill the next cell, and leave half of itself to be asked."""
    places = [place for place, name in enumerate(header.cells) if columns.is_named(name)]
    if not places or ", " in lines[header.number - 1]:
        return
    for line in grid[grid.index(header) + 1 :]:
        start, rest = [*line.cells[places[0] :], "", ""][:2]
        if "?" not in start and rest and f"{start}, {rest}" in lines[line.number - 1]:
            raise UsageError(f"line {line.number} seems to be cut at a comma: put quotes around the whole cell")


def _split(text: str, separator: str, *, strict: bool = False) -> Grid:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    grid, number = [], 1
    try:
        for cells in reader:
            if any(cell.strip().strip(_SEPARATORS) for cell in cells):
                grid.append(Line(number, [cell.strip() for cell in cells]))
            number = reader.line_num + 1
    except csv.Error as error:
        if strict:
            advice = 'put quotes around the whole cell, and write each quote inside it as ""'
            problem = "a cell that is too long" if "limit" in str(error) else "a stray or unclosed quote"
            raise UsageError(f"line {number} has {problem}: {advice}") from None
    return grid


def _has_cells(grids: dict[str, Grid]) -> bool:
    """Whether a text file is a table all the same. Commas are no sign, since prose is full of them."""
    return any(
        len(grid) > 1 and len(grid[0].cells) > 1 and len({len(line.cells) for line in grid}) == 1
        for separator, grid in grids.items()
        if separator != ","
    )


def _is_table(grid: Grid) -> bool:
    """Whether the lines, but for a title, all split into the same number of cells."""
    widths = [len(line.cells) for line in grid]
    body = widths[min(3, max(len(widths) - 2, 0)) :]
    return len(set(body)) == 1 and body[0] > 1
