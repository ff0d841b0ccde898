"""Finds the table among the cells of a CSV file or a sheet."""

from itertools import takewhile, zip_longest
from string import ascii_uppercase
from typing import Any

import attrs

from ssepipe.batch.columns import Columns, could_be_name, listed, plain
from ssepipe.operators.values.errors import UsageError

_TOP = 20  # lines in which a header is looked for
_TITLE_LINES = 3  # above a single column, where nothing else tells a title from a question


@attrs.frozen(repr=False)
class Line:
    number: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return list(filter(None, self.cells))


Grid = list[Line]  # without the empty lines


def find_header(grid: Grid, columns: Columns) -> Line | None:
    """The row of names. Whatever is above it is a title."""
    top = grid[:_TOP]
    return _table_header(top, columns) or _column_heading(top, columns)


def _table_header(top: Grid, columns: Columns) -> Line | None:
    wide = [line for line in top if len(line.filled) > 1]
    hinted = [line for line in wide if any(map(columns.is_hinted, line.cells))]
    likely = None
    for line in wide:
        below = top[top.index(line) + 1 :]
        all_names = all(map(could_be_name, line.cells))
        # Else it is prose with a comma in it, in a single column.
        heads_cells = 2 * sum(len(other.cells) > 1 for other in below) > len(below) or (all_names and line is top[0])
        if heads_cells and any(map(columns.is_named, line.cells)) and not _is_title(line, below, columns):
            return line
        if _asks(line):
            break  # taking a header from further down would drop this row
        if heads_cells and all_names and (hinted == [line] or _has_id(line, columns)):
            likely = likely or line
    return None if _column_heading(top, columns) and likely and not _has_id(likely, columns) else likely


def _is_title(line: Line, below: Grid, columns: Columns) -> bool:
    """Whether it only starts like a header, as "Questions, March" does, and a better one follows."""
    is_plural = columns.usual[1] in map(plain, line.cells)
    return not _has_id(line, columns) and any(
        any(map(columns.is_named, other.cells)) and (is_plural or _has_id(other, columns))
        for other in takewhile(lambda other: not _asks(other), below[:_TITLE_LINES])
        if len(other.filled) > 1 and other.filled != line.filled
    )


def _column_heading(top: Grid, columns: Columns) -> Line | None:
    """The last of them, since a title may be just "Questions"."""
    above = takewhile(lambda line: not _asks(line) or columns.is_named(line.filled[0]), top[: _TITLE_LINES + 1])
    headings = [line for line in above if len(line.filled) == 1 and columns.is_named(line.filled[0])]
    return headings[-1] if headings else None


def _asks(line: Line) -> bool:
    return any(cell.endswith("?") for cell in line.cells)


def _has_id(line: Line, columns: Columns) -> bool:
    return columns.column is None and plain(columns.id_column or "id") in map(plain, line.cells)


def looks_titled(grid: Grid, columns: Columns) -> bool:
    """Whether the first line alone asks nothing, and is set apart or worded as a title would be."""
    if len(grid) < 3 or "?" in (text := grid[0].filled[0]) or not all(map(_asks, grid[1:])):
        return False
    set_apart = grid[1].number - grid[0].number > grid[2].number - grid[1].number
    return set_apart or text.endswith(":") or text.startswith("#") or columns.usual[1] in plain(text).split()


def require_no_header(grid: Grid, columns: Columns, *, is_table: bool) -> None:
    """No header was recognised. Refuse, unless the first line is plainly one of the items."""
    if not grid:
        return
    first = grid[0]
    if is_table or columns.column:
        names = listed(next((line for line in grid if len(line.filled) > 1), first).filled)
        raise UsageError(
            f"no column is named {columns.column or columns.usual[0]!r}{names}: choose one with column=. "
            "If there is no header, pass header=False, with a letter such as column='B' unless each line is one item"
        )
    text = first.filled[0]
    others_ask = any("?" in cell for line in grid[1:] for cell in line.cells)
    is_prose = not could_be_name(text) and not others_ask
    if not ("?" in text or is_prose or (" " not in text and any(map(str.isdigit, text)))):
        raise UsageError(
            f"line {first.number} could be a heading or the first {columns.usual[0]}: "
            "pass header=False to include it, column= with the heading's text, or separator= if it has several cells"
        )


def records(grid: Grid, header: Line | None, columns: Columns) -> list[Any]:
    """A dict for each line below the header. Empty cells are None, and unnamed columns go by their letter."""
    if header is None:
        body, cells = grid, [""] * max((len(line.cells) for line in grid), default=0)
    else:
        cells = header.cells
        # Files that were joined repeat their header.
        body = [line for line in grid if line.number > header.number and line.filled != header.filled]
    for line in body:
        if any(line.cells[len(cells) :]):
            raise UsageError(f"line {line.number} has more cells than the header: quote text that holds the separator")
    used = {place for line in body for place, cell in enumerate(line.cells) if cell}
    names: dict[int, str] = {}
    for place, name in enumerate(cells):
        if name in names.values() and columns.is_named(name):
            raise UsageError(f"two columns are named {name!r}: rename one")
        if name or place in used:
            names[place] = f"{name} {_letters(place)}".strip() if not name or name in names.values() else name
    if header is None and len(names) > 1 and columns.column is None:
        raise UsageError("there are several columns: choose one by its letter, such as column='B'")
    return [
        {names[place]: cell or None for place, cell in zip_longest(range(len(cells)), line.cells) if place in names}
        for line in body
    ]


def _letters(place: int) -> str:
    return (_letters(place // 26 - 1) if place >= 26 else "") + ascii_uppercase[place % 26]
