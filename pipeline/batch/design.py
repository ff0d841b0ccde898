"""A study's design: which questions each row stands for, in every arm, repeat and turn."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import attrs

from ssepipe.batch.columns import is_repeat, listed, plain
from ssepipe.batch.rows import Row, as_text
from ssepipe.operators.values.errors import UsageError

ARM, REPEAT, TURN = "arm", "repeat", "turn"  # the labels that a design adds


@attrs.define(eq=False, repr=False)
class Question:
    """One row of the results."""

    row: Row
    order: tuple[int, ...]
    text: str | None
    options: dict[str, Any]  # for `ask`
    labels: dict[str, Any]
    id_labels: tuple[str, ...]
    identity: tuple[str, ...]  # labels whose other values belong to other questions
    declared: tuple[str, ...]  # labels of the call rather than of the row: other values are likely a mistake
    carried: dict[str, Any] = attrs.Factory(dict)  # the options that tie it to the turn before

    # What its stream id is made of, unless a store holds its answer under another.
    digest: str = ""
    occurrence: int = 0


Case = list[Question]  # the turns of one thread


def _names(given: str | Sequence[str]) -> Sequence[str]:
    return [given] if isinstance(given, str) else given


@attrs.frozen(kw_only=True)
class Design:
    options: Mapping[str, Any]
    labels: Mapping[str, Any]
    option_names: Collection[str]  # the client's own options of `ask`
    repeats: int | None = None
    arms: Mapping[str, Mapping[str, Any]] | None = None
    case_column: str | None = None
    option_columns: Sequence[str] = attrs.field(default=(), converter=_names)

    def __attrs_post_init__(self) -> None:
        if self.repeats is not None:
            require_count("repeats", self.repeats)
        if self.arms is not None:
            is_mapping = isinstance(self.arms, Mapping) and all(isinstance(o, Mapping) for o in self.arms.values())
            if not (is_mapping and self.arms):
                raise UsageError("arms= takes names with their options, such as {'plain': {}, 'other': {...}}")
            for name, options in self.arms.items():
                if unknown := options.keys() - {*self.option_names, "labels", "headers"}:
                    raise UsageError(f"the arm {name!r} has {min(unknown)!r}, which is no option{self._known}")
        for name in self.option_columns:
            if self._option(name) is None:
                raise UsageError(f"option_columns= has {name!r}, which is no option{self._known}")

    def threads(self, rows: Sequence[Row]) -> list[list[Row]]:
        """The rows of each case, in the order of their turns."""
        if self.case_column is None:
            return [[row] for row in rows]
        cases: dict[object, list[Row]] = {}
        for row in rows:
            cases.setdefault(as_text(_cell(row, self.case_column, "case_column")) or row.place, []).append(row)
        return list(map(_in_turn, cases.values()))

    def cases(self, rows: list[Row]) -> Iterator[Case]:
        """One thread's rows, once for each arm and repeat."""
        turns = [(row, text) for row in rows for text in (row.subject, *(row.follow_ups or ()))]
        numbers_turns = any(row.follow_ups is not None for row in rows)
        numbers_turns |= self.case_column is not None and TURN not in map(plain, rows[0].labels)
        arms = enumerate((self.arms or {"": {}}).items())
        for (place, (arm, options)), repeat in product(arms, range(1, (self.repeats or 1) + 1)):
            added = ({ARM: arm} if self.arms else {}) | ({REPEAT: repeat} if self.repeats else {})
            yield [
                self._question(
                    row,
                    (row.place, place, repeat, turn),
                    text,
                    options,
                    added | ({TURN: turn} if numbers_turns else {}),
                )
                for turn, (row, text) in enumerate(turns, 1)
            ]

    def _question(
        self, row: Row, order: tuple[int, ...], text: str | None, arm: Mapping[str, Any], added: dict[str, Any]
    ) -> Question:
        options = _merged(_merged(self.options, arm), self._row_options(row))
        declared = {**self.labels, **options.pop("labels", {})}
        labels = {**declared, **row.labels}
        if taken := [name for name in labels if name.lower() in added]:
            raise UsageError(f"the label {taken[0]!r} is the study's own: rename your column or label of that name")
        ids = [row.id_name] if row.id_name else [name for name in row.id_labels if name != "index"]
        of_case = [name for name in row.labels if self.case_column and plain(name) in (plain(self.case_column), TURN)]
        repeats = list(filter(is_repeat, row.labels))
        return Question(
            row,
            order,
            text,
            options,
            labels | added,
            id_labels=tuple(dict.fromkeys([*row.id_labels, *of_case, *repeats, *added])),
            identity=tuple(dict.fromkeys([*ids, *of_case, *repeats, *(name for name in added if name != ARM)])),
            declared=(*(name for name in declared if name not in row.labels), *(added.keys() & {ARM})),
        )

    def _row_options(self, row: Row) -> dict[str, Any]:
        chosen = {self._option(name): _cell(row, name, "option_columns") for name in self.option_columns}
        for name, value in row.labels.items():
            if (option := self._option(name)) and option not in chosen and as_text(value) is not None:
                raise UsageError(
                    f"the column {name!r} has the name of an option, but a column is only a label: "
                    f"pass option_columns={name!r} to send it with each question, or else rename it"
                )
        try:
            return {str(option): option_value(value) for option, value in chosen.items() if as_text(value)}
        except ValueError:
            raise UsageError(f"{row.name} has an option that is not valid JSON") from None

    def _option(self, column: str) -> str | None:
        name = plain(column).replace(" ", "_")
        return name if name in self.option_names else None

    @property
    def _known(self) -> str:
        return f" (the client has {', '.join(sorted(self.option_names))})"


def require_count(option: str, value: Any) -> None:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < 1:
        raise UsageError(f"{option}= takes a whole number from 1 up")


def _merged(general: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """An arm that sets one field of `body` keeps the study's other fields."""
    both = [
        name for name, value in own.items() if isinstance(value, Mapping) and isinstance(general.get(name), Mapping)
    ]
    return {**general, **own, **{name: {**general[name], **own[name]} for name in both}}


def _cell(row: Row, column: str, option: str) -> Any:
    for name, value in row.labels.items():
        if plain(name) == plain(column):
            return value
    raise UsageError(f"{option}={column!r} names no column of {row.name}{listed(row.labels)}")


def _in_turn(rows: list[Row]) -> list[Row]:
    if TURN not in map(plain, rows[0].labels) or len(rows) == 1:
        return rows
    turns = [as_text(_cell(row, TURN, "case_column")) or "" for row in rows]
    if not all(map(str.isdecimal, turns)) or len(set(map(int, turns))) < len(turns):
        raise UsageError(f"in the case of {rows[0].name}, the column 'turn' must give each row a number of its own")
    return [row for _, row in sorted(zip(map(int, turns), rows, strict=True))]


def option_value(value: Any) -> Any:
    """Cells and arguments are text, so lists, objects, true and false are written as JSON."""
    if not isinstance(value, str):
        return value.tolist() if hasattr(value, "tolist") else value
    if (text := value.strip()).lower() in ("true", "false"):
        return text.lower() == "true"
    return json.loads(text) if text.startswith(("[", "{")) else text
