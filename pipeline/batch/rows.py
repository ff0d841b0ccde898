"""Whatever a batch is given, as rows."""

import asyncio
import io
import math
import numbers
import os
from collections import Counter
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Mapping, Sequence, Sized
from typing import Any
from uuid import UUID

import attrs

from ssepipe.batch.columns import Columns, is_id
from ssepipe.batch.files import FileOptions, read_file
from ssepipe.operators.values.errors import UsageError
from ssepipe.operators.values.info import fingerprint

Input = Iterable[Any] | AsyncIterable[Any] | str | os.PathLike[str] | Any  # the last stands for data frames


@attrs.frozen(repr=False)
class Row:
    subject: str | None  # the question or run id; None if the row has none
    labels: dict[str, Any]
    # A digest of the id and the subject, and how many earlier rows have the same. Neither depends on the row's place.
    digest: str
    repeat: int


class Rows:
    """An iterator is read only as rows are wanted."""

    def __init__(self, items: Iterable[Any] | AsyncIterable[Any], columns: Columns, index: Any = None) -> None:
        self.index = index  # a pandas input's row numbers, unless they are 0, 1, 2...
        self.id_names: dict[str, None] = {}  # the labels that tell which row it is, in order
        self.total = len(items) if isinstance(items, Sized) else None
        self._items, self._columns = items, columns
        self._names: tuple[str, str | None] | None = None
        self._seen: Counter[str] = Counter()
        if isinstance(items, Sequence):
            names = dict.fromkeys(name for item in items if isinstance(item, Mapping) for name in item)
            self._names = columns.choose(list(names)) if names else None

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
        if isinstance(self._items, AsyncIterable):
            async for item in self._items:
                yield self._row(item)
        else:
            for item in self._items:
                yield self._row(item)

    def _row(self, item: Any) -> Row:
        if hasattr(item, "_asdict"):
            item = item._asdict()
        elif isinstance(item, tuple) and len(item) == 2 and hasattr(item[1], "keys"):  # as from `items` or `iterrows`
            item = {"id": item[0], **item[1]}
        if isinstance(item, Mapping) and item:
            name, id_name = self._names = self._names or self._columns.choose(list(item))
            subject, row_id = item.get(name), None if id_name is None else item.get(id_name)
            labels = {str(label): value for label, value in item.items() if label != name}
        elif isinstance(item, tuple | list) and len(item) > 1:
            if len(item) > 2:
                raise UsageError(f"a row has {len(item)} values without names: give pairs with the id first, or dicts")
            row_id, subject = item
            id_name, labels = "id", {"id": row_id}
        else:
            subject = item[0] if isinstance(item, tuple | list) and item else item
            id_name, row_id, labels = None, None, {}
        self.id_names |= dict.fromkeys(name for name in labels if name == str(id_name) or is_id(name))
        subject = _text(subject) if isinstance(subject, str | numbers.Real | UUID) else None
        digest = fingerprint([_text(row_id), subject])
        self._seen[digest] += 1
        return Row(subject, labels, digest, self._seen[digest] - 1)


def _text(value: object) -> str | None:
    """7, 7.0 and "7" are one id, so that a rerun may read the same table by another route."""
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
        columns = attrs.evolve(columns, column=columns.choose(list(frame))[0])
    return Rows(records, columns, index if own_numbers else None)
