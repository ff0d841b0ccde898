"""What all chunk classes share.

Field `some_name` is the wire's `someName`. A field that arrives with the wrong type is kept as it came
and reported, unless its class lists it as `decisive`: then the frame is an error.
"""

from collections.abc import Callable
from enum import StrEnum
from functools import cache
from typing import Any, ClassVar, Self, TypeVar

import attrs

from ssepipe.operators.chunks.origin import Origin
from ssepipe.operators.values import json_text

T = TypeVar("T")
NOT_ON_THE_WIRE = ("cursor", "origin")


@cache
def wire_name(field: str) -> str:
    first, *rest = field.split("_")
    return first + "".join(word.capitalize() for word in rest)


def _wire_fields(cls: type) -> "list[attrs.Attribute[Any]]":
    return [field for field in attrs.fields(cls) if field.init and field.name not in NOT_ON_THE_WIRE]


wire_fields: "Callable[[type], list[attrs.Attribute[Any]]]" = cache(_wire_fields)


def typed(value: object, kind: type[T]) -> T | None:
    """`value` if it is a `kind`, else None: for reading fields that may have been kept mistyped."""
    return value if isinstance(value, kind) and (kind is bool or not isinstance(value, bool)) else None


class Vocabulary(StrEnum):
    """An enum that accepts words added after this release. `known` tells them apart."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        if not isinstance(value, str):
            return None
        word = str.__new__(cls, value)
        word._name_, word._value_ = value.upper(), value
        return word

    @property
    def known(self) -> bool:
        """Whether this release knows the word."""
        return self._value_ in type(self)._value2member_map_


class _FromWire:
    __slots__ = ()
    decisive: ClassVar[tuple[str, ...]] = ()

    @property
    def raw(self) -> dict[str, Any]:
        """The JSON object as the service sent it."""
        raise NotImplementedError

    @property
    def extra(self) -> dict[str, Any]:
        """The fields that this class does not know."""
        known = {"type", *(wire_name(field.name) for field in wire_fields(type(self)))}
        return {name: value for name, value in self.raw.items() if name not in known}

    def known_fields(self) -> dict[str, Any]:
        """The typed fields under their wire names, without the optional ones that are unset."""
        values = ((field, getattr(self, field.name)) for field in wire_fields(type(self)))
        return {
            wire_name(field.name): _to_wire(value)
            for field, value in values
            if value is not None or field.default is attrs.NOTHING
        }


def _to_wire(value: object) -> object:
    if isinstance(value, list):
        return [_to_wire(item) for item in value]
    return value.raw if isinstance(value, _FromWire) else value


@attrs.define
class Payload(_FromWire):
    """A typed object inside a chunk."""

    _raw: dict[str, Any] | None = attrs.field(default=None, init=False, repr=False, eq=False)

    @property
    def raw(self) -> dict[str, Any]:
        return self.known_fields() if self._raw is None else self._raw

    @classmethod
    def class_for(cls, fields: dict[str, Any]) -> type[Self]:
        """The class to build for a JSON object. Override it to choose a subclass."""
        return cls


@attrs.define
class Chunk(_FromWire):
    """One item of a stream. Treat it as read-only: every consumer gets the same object.

    Attributes:
        cursor: The service's integer id for it, if it has one.
        origin: The answer that it belongs to. A chunk without one belongs with those before it.
        event_id: The frame's SSE id, where `cursor` does not spell it.
        payload: The frame's JSON, which is what sinks store. Empty for a chunk that an operator made.
        mistyped: The paths of the fields that were kept mistyped.
        type: Its name on the wire, such as "text-delta".
    """

    type: ClassVar[str]
    cursor: int | None = attrs.field(default=None, kw_only=True, repr=False)
    origin: Origin | None = attrs.field(default=None, kw_only=True, repr=False, eq=False)
    event_id: str | None = attrs.field(default=None, init=False, repr=False, eq=False)
    payload: bytes = attrs.field(default=b"", init=False, repr=False, eq=False)
    mistyped: tuple[str, ...] = attrs.field(default=(), init=False, repr=False, eq=False)

    @property
    def from_store(self) -> bool:
        """Whether an earlier run received it, and this one only read it from a store."""
        return self.origin is not None and self.origin.stored_at is not None

    @property
    def raw(self) -> dict[str, Any]:
        fields: dict[str, Any] = json_text.parse(self.to_json())
        return fields

    def to_json(self) -> bytes:
        """Its JSON: as the service sent it, or else made from its fields."""
        return self.payload or json_text.dump({"type": self.type, **self.known_fields()})


@attrs.define
class Unknown(Chunk):
    """A chunk of a type that this release does not know. Its fields are in `raw`."""

    type: str  # type: ignore[misc]


@attrs.define
class Event(Chunk):
    """An event of another protocol than the AI SDK's, before its dialect's `Translator` has made chunks of it.

    Attributes:
        type: The SSE `event:` name, else the JSON object's `type`, else "message".
        data: The parsed JSON.
        pieces: If it stands for a run of plain deltas, their texts. Only a translator sees such an event.
    """

    type: str  # type: ignore[misc]
    data: Any
    pieces: tuple[str, ...] = attrs.field(default=(), init=False, repr=False, eq=False)

    def to_json(self) -> bytes:
        return self.payload or json_text.dump(self.data)


@attrs.define
class DataChunk(Chunk):
    """Any `data-*` chunk. Subclasses give `data` a type.

    Attributes:
        data: Its content.
        id: If given, a later chunk of the same type and id replaces it in the message.
        transient: If true, it is left out of the message.
    """

    data: Any
    id: str | None = attrs.field(default=None, kw_only=True)
    transient: bool | None = attrs.field(default=None, kw_only=True)

    @property
    def part_key(self) -> str | None:
        """In the message, it replaces the data of an earlier chunk of its type with this key. None adds a part."""
        return typed(self.id, str)


@attrs.define
class Data(DataChunk):
    """A `data-*` chunk that has no class of its own."""

    type: str = attrs.field(kw_only=True)  # type: ignore[misc]
