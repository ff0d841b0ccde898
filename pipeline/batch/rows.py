"""Whatever a batch is given, as rows."""

import asyncio
import io
import math
import numbers
import os
import re
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Mapping, Sequence, Sized
from typing import Any
from uuid import UUID

import attrs

from ssepipe.batch.columns import QUESTION_NAMES, Columns, could_be_name, is_id
from ssepipe.batch.files import FileOptions, read_file
from ssepipe.operators.values.errors import UsageError, printable

Input = Iterable[Any] | AsyncIterable[Any] | str | os.PathLike[str] | Any  # the last stands for data frames

_CELL_ERROR = re.compile(r"#(REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|CALC!|N/A\b)|^(Err:\d{3}|#{4,})$")
_TURNS_ADVICE = "For several turns, give each case as (id, [first, second])"


@attrs.frozen(repr=False)
class Row:
    place: int  # in the input, from 0
    subject: str | None  # the question or run id; None if the row has none
    labels: dict[str, Any]
    id_name: str | None = None  # the label that holds the user's id
    follow_ups: tuple[str | None, ...] | None = None  # None unless the row gives a list of turns

    @property
    def id(self) -> str | None:
        return as_text(self.labels.get(self.id_name or ""))

    @property
    def id_labels(self) -> tuple[str, ...]:
        """The labels that tell which row it is, the id column first."""
        return tuple(dict.fromkeys([*filter(None, [self.id_name]), *filter(is_id, self.labels)]))

    @property
    def name(self) -> str:
        """What a message calls it."""
        return f"row {self.place + 1}" if self.id is None else printable(f"{self.id_name} {self.id}")


class Rows:
    """Input that has a length is read and checked at once. An iterator is read only as rows are wanted."""

    def __init__(self, items: Iterable[Any] | AsyncIterable[Any], columns: Columns, index: Any = None) -> None:
        self.index = index  # a pandas input's row numbers, unless they are 0, 1, 2...
        self.all: list[Row] | None = None  # None for an iterator
        self._items, self._columns = items, columns
        self._names: tuple[str, str | None] | None = None
        self._count = 0
        if isinstance(items, Sized) and isinstance(items, Iterable):
            listed = list(map(_as_record, items))
            if records := [item for item in listed if isinstance(item, Mapping) and item]:
                self._choose(records)
            self.all = list(map(self._row, listed))

    @classmethod
    async def of(cls, given: Input, columns: Columns, options: FileOptions) -> "Rows":
        if isinstance(given, str | os.PathLike | io.IOBase):
            return cls(await asyncio.to_thread(read_file, given, columns, options), columns)
        if options:
            raise UsageError(f"{min(options)}= applies only to a file")
        if hasattr(given, "iloc"):
            return _of_pandas(given, columns)
        if hasattr(given, "to_dicts"):  # Polars
            return cls(given.to_dicts(), columns)
        if hasattr(given, "to_pylist"):  # Arrow
            return cls(given.to_pylist(), columns)
        if isinstance(given, Mapping):
            return cls(_of_mapping(given), columns)
        if isinstance(given, bytes) or not isinstance(given, Iterable | AsyncIterable):
            raise UsageError(f"a batch takes a list, an iterator, a data frame or a file, not {type(given).__name__}")
        return cls(given, columns)

    async def __aiter__(self) -> AsyncIterator[Row]:
        if self.all is not None:
            for row in self.all:
                yield row
        elif isinstance(self._items, AsyncIterable):
            async for item in self._items:
                yield self._row(_as_record(item))
        else:
            for item in self._items:
                yield self._row(_as_record(item))

    def _choose(self, records: Sequence[Mapping[str, Any]]) -> tuple[str, str | None]:
        self._names = self._columns.choose(list(dict.fromkeys(name for record in records for name in record)))
        self._columns.require_wording(self._names[0], records)
        return self._names

    def _row(self, item: Any) -> Row:
        subject: Any
        id_name, labels = None, {}
        if isinstance(item, Mapping) and item:
            name, id_name = self._names or self._choose([item])
            subject, labels = item.get(name), {str(label): value for label, value in item.items() if label != name}
        elif isinstance(item, tuple | list) and len(item) > 2:
            advice = f"give pairs with the id first, or dicts. {_TURNS_ADVICE}"
            raise UsageError(f"a row has {len(item)} values without names: {advice}")
        elif isinstance(item, tuple | list) and len(item) == 2:
            id_name, labels, subject = "id", {"id": item[0]}, item[1]
            if str(item[0]).endswith("?") and not could_be_name(str(item[0])) and item[0] != subject:
                raise UsageError(f"row {self._count + 1} is a pair whose id is a question. {_TURNS_ADVICE}")
        else:
            subject = item[0] if isinstance(item, tuple | list) and item else item
        subject = subject.tolist() if getattr(subject, "ndim", 0) == 1 else subject  # a list in a pandas cell
        has_turns = isinstance(subject, list | tuple) and subject and self._columns.usual is QUESTION_NAMES
        turns = tuple(map(_subject, subject if has_turns else [subject]))
        row = Row(self._count, turns[0], labels, None if id_name is None else str(id_name))
        self._count += 1
        for turn in turns:
            # Within a sentence, it is what the question is about.
            if turn and could_be_name(turn.strip().removesuffix("?")) and (error := _CELL_ERROR.match(turn.strip())):
                raise UsageError(f"{row.name} holds the spreadsheet error {error[0]}: repair or remove that row")
        return attrs.evolve(row, follow_ups=turns[1:]) if has_turns else row


def _as_record(item: Any) -> Any:
    if hasattr(item, "_asdict"):
        return item._asdict()
    if isinstance(item, tuple) and len(item) == 2 and hasattr(item[1], "keys"):  # as from `items` or `iterrows`
        return {"id": item[0], **item[1]}
    return item


def _subject(value: object) -> str | None:
    return as_text(value) if isinstance(value, str | numbers.Real | UUID) else None


def as_text(value: object) -> str | None:
    """7, 7.0 and "7" are one id. Stream ids are made from this, so it must not change."""
    if isinstance(value, float) and (math.isnan(value) or value.is_integer()):
        return None if math.isnan(value) else str(int(value))
    return None if value is None or not str(value).strip() else str(value)


def _of_mapping(given: Mapping[Any, Any]) -> list[Any]:
    if all(isinstance(value, list) for value in given.values()):
        if len(set(map(len, given.values()))) > 1:
            raise UsageError("the columns differ in length")
        return [dict(zip(given, values, strict=True)) for values in zip(*given.values(), strict=True)]
    return list(given.items())


def _of_pandas(given: Any, columns: Columns) -> Rows:
    frame = given.to_frame(columns.column or columns.usual[0]) if given.ndim == 1 else given
    index, named = frame.index, any(name is not None for name in frame.index.names)
    # Unnamed integers are row numbers, not ids: a trial on `frame.sample(10)` is not paid for again with the rest.
    numbered = not named and index.dtype.kind in "iu"
    own_numbers = numbered and list(index) != list(range(len(index)))
    if not frame.columns.is_unique:
        raise UsageError("two columns have the same name: rename or drop one")
    if len(frame.columns) == 1 and columns.column is None and not any(map(columns.is_named, index.names)):
        columns = attrs.evolve(columns, column=frame.columns[0])
    if not numbered:
        if not named and index.nlevels == 1:
            frame = frame.rename_axis("index" if "id" in frame else "id")
        new = [level for level, name in enumerate(frame.index.names) if name not in frame]
        frame = frame.reset_index(new) if new else frame
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    if named and index.nlevels == 1 and columns.id_column is None and columns.choose(list(frame))[1] is None:
        columns = attrs.evolve(columns, id_column=index.name)
    if own_numbers and not (columns.id_column or any(map(is_id, frame))):  # they may be ids all the same
        records = [{"index": number, **record} for number, record in zip(index.tolist(), records, strict=True)]
        columns.require_wording(name := columns.choose(list(frame))[0], records)
        columns = attrs.evolve(columns, column=name)
    return Rows(records, columns, index if own_numbers else None)
