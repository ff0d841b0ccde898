"""Which column holds what to ask, and which holds the user's ids."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs

from ssepipe.operators.values.errors import UsageError, printable

QUESTION_NAMES = ("question", "questions", "prompt", "prompts", "query", "queries", "text")
RUN_NAMES = ("run id", "run ids", "runid", "run", "runs")
_ID_NAMES = ("id", "question id", "row id", "qid")
_REPEAT = re.compile(
    r"(rep|repeat|repetition|replicat(e|ion)|run|iteration|attempt|trial|round|sample|seed)( (#|no|number|index))?"
)
_LONGEST_NAME = 3  # words


def plain(name: object) -> str:
    """`Question_ID`, `questionId` and `question id:` are the same name. `Question #` is not `question`."""
    return " ".join(re.findall(r"[^\W_]+|[?#]", re.sub("(?<=[a-z])(?=[A-Z])", " ", str(name)).casefold()))


def is_id(name: object) -> bool:
    """Whether it is a name such as `patient_id`, which is of use in every table."""
    return plain(name).rpartition(" ")[2] in ("id", "qid") or name == "index"


def is_repeat(name: object) -> bool:
    """Whether it is a name such as `repeat`, which tells apart rows that ask the same."""
    return bool(_REPEAT.fullmatch(plain(name)))


def could_be_name(text: str) -> bool:
    return "?" not in text and len(text.split()) <= _LONGEST_NAME


@attrs.frozen
class Columns:
    """What is looked for: the user's own choice or, without one, the usual names."""

    usual: tuple[str, ...]
    column: str | None = None
    id_column: str | None = None

    def is_named(self, name: object) -> bool:
        if self.column is not None:
            return plain(name) == plain(self.column) and bool(name)
        return plain(name) in self.usual

    def is_hinted(self, name: object) -> bool:
        """Whether it is a name such as `Clinical question` or `Question text`, and not `Question type`."""
        hint = re.search(rf"\b{self.usual[0]}( text| wording| asked)?$", plain(name))
        return self.column is None and bool(hint) and "id" not in plain(name).split() and could_be_name(str(name))

    def choose(self, names: Sequence[str]) -> tuple[str, str | None]:
        """The column to ask from, and that of the ids if there is one."""
        if self.id_column is None:
            id_name = _first(_ID_NAMES, [name for name in names if not self.is_named(name)])
        else:
            id_name = _given("id_column", self.id_column, names)
        if self.column is not None:
            return _given("column", self.column, names), id_name
        hinted = list(filter(self.is_hinted, names))
        # Beside `Clinical question`, a column named `text` may well be something else.
        if (name := _first(self.usual[:2] if hinted else self.usual, names)) is not None:
            return name, id_name
        candidates = names if len(names) == 1 else hinted + list(filter(self.is_named, names))
        if len(candidates) == 1 and candidates[0] != id_name:
            return candidates[0], id_name
        problem = "several columns could be meant" if candidates[1:] else f"no column is named {self.usual[0]!r}"
        raise UsageError(f"{problem}: choose one with column={listed(names)}")

    def require_wording(self, name: str, records: Sequence[Mapping[str, Any]]) -> None:
        """Refuse a column that was chosen by its name, if it holds Q1, Q2... or titles and another the questions."""
        if self.column is not None or self.usual is not QUESTION_NAMES:
            return
        cells = [cell for record in records if (cell := record.get(name)) is not None]
        are_short = all(not isinstance(cell, list | tuple) and could_be_name(str(cell)) for cell in cells)
        are_numbers = are_short and all(any(map(str.isdigit, str(cell))) for cell in cells)
        for record in records if are_short else records[:1]:
            for other, cell in record.items():
                if other == name or not isinstance(cell, str) or could_be_name(cell):
                    continue
                is_rival = are_numbers or "?" in cell or self.is_named(other) or self.is_hinted(other)
                if (are_short and is_rival) or plain(other) in ("question text", "question wording"):
                    raise UsageError(
                        f"the column {name!r} seems to number or title the questions, and {other!r} to hold them: "
                        f"choose with column={other!r}, and keep the numbers as ids with id_column={name!r}"
                    )


def listed(names: Iterable[object]) -> str:
    """Only what looks like a name is shown, since a file's first row may be a question."""
    shown = [f"'{printable(str(name))}'" for name in names if could_be_name(str(name))]
    return f" (found {', '.join(shown[:20])})" if shown else ""


def _first(wanted: Iterable[str], names: Sequence[str]) -> str | None:
    return next((name for usual in wanted for name in names if plain(name) == usual), None)


def _given(option: str, given: str, names: Sequence[str]) -> str:
    if (name := given if given in names else _first([plain(given)], names)) is None:
        raise UsageError(f"{option}={given!r} names no column{listed(names)}")
    return name
