"""Immutable sequences whose changed copies share memory with the original."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from rpds import HashTrieMap

T = TypeVar("T")


class _ListLike(Sequence[T]):
    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ListLike | list) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))


class Series(_ListLike[T]):
    """Items are appended or replaced by index, in constant time."""

    def __init__(self, by_index: "HashTrieMap[int, T] | None" = None) -> None:
        self._by_index: HashTrieMap[int, T] = by_index or HashTrieMap()

    def with_item(self, index: int, item: T) -> "Series[T]":
        """`index` is that of an item to replace, or the length."""
        return Series(self._by_index.insert(index, item))

    def __len__(self) -> int:
        return len(self._by_index)

    def __getitem__(self, index: Any) -> Any:
        found = range(len(self))[index]
        return [self._by_index[n] for n in found] if isinstance(found, range) else self._by_index[found]


class _Node(NamedTuple):
    item: Any = None
    previous: str | None = None
    next: str | None = None


class LinkedSeries(_ListLike[T]):
    """Items are appended, replaced or removed by key, in constant time.

    It is a circular doubly linked list, in which the key None is the sentinel.
    """

    def __init__(self, nodes: "HashTrieMap[str | None, _Node] | None" = None) -> None:
        self._nodes: HashTrieMap[str | None, _Node] = nodes or HashTrieMap([(None, _Node())])

    def with_item(self, key: str, item: T) -> "LinkedSeries[T]":
        if key in self._nodes:
            return self._changed(key, item=item)
        last = self._nodes[None].previous
        added: LinkedSeries[T] = LinkedSeries(self._nodes.insert(key, _Node(item, last)))
        return added._changed(last, next=key)._changed(None, previous=key)

    def without(self, key: str) -> "LinkedSeries[T]":
        if (node := self._nodes.get(key)) is None:
            return self
        rest: LinkedSeries[T] = LinkedSeries(self._nodes.remove(key))
        return rest._changed(node.previous, next=node.next)._changed(node.next, previous=node.previous)

    def _changed(self, key: str | None, **fields: Any) -> "LinkedSeries[T]":
        return LinkedSeries(self._nodes.insert(key, self._nodes[key]._replace(**fields)))

    def _walk(self, direction: str) -> Iterator[T]:
        node = self._nodes[None]
        while (key := getattr(node, direction)) is not None:
            node = self._nodes[key]
            yield node.item

    def __iter__(self) -> Iterator[T]:
        return self._walk("next")

    def __reversed__(self) -> Iterator[T]:
        return self._walk("previous")

    def __len__(self) -> int:
        return len(self._nodes) - 1

    def __getitem__(self, index: Any) -> Any:
        found = range(len(self))[index]
        if isinstance(found, range):
            return list(self)[index]
        from_end = len(self) - 1 - found
        return next(islice(iter(self) if found < from_end else reversed(self), min(found, from_end), None))
