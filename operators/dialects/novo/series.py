"""A sequence that is changed by making a new one, without copying the old."""

from collections.abc import Sequence
from typing import Any, TypeVar

from rpds import HashTrieMap

T = TypeVar("T")


class Series(Sequence[T]):
    """It reads and compares like a list."""

    def __init__(self, by_index: "HashTrieMap[int, T] | None" = None) -> None:
        self._by_index: HashTrieMap[int, T] = by_index or HashTrieMap()

    def with_item(self, index: int, item: T) -> "Series[T]":
        """`index` is that of an item to replace, or the length."""
        return Series(self._by_index.insert(index, item))

    def __len__(self) -> int:
        return len(self._by_index)

    def __getitem__(self, index: Any) -> Any:
        place = range(len(self))[index]
        return [self._by_index[n] for n in place] if isinstance(place, range) else self._by_index[place]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Series | list) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))
