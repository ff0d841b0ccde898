"""JSON objects to typed chunks through cattrs, with nothing coerced."""

import types
import typing
from collections.abc import Callable
from typing import Any, TypeVar

import attrs
import cattrs
from cattrs.gen import make_dict_structure_fn, override

from ssepipe.operators.chunks.base import NOT_ON_THE_WIRE, Chunk, Payload, Vocabulary, wire_fields, wire_name

T = TypeVar("T", bound=Chunk | Payload)
Hook = Callable[[Any, Any], Any]
# What a strict hook raises for a missing or mistyped field.
STRUCTURE_ERRORS = (TypeError, KeyError, ValueError)


class DecisiveMisfit(ValueError):
    """A field that the answer depends on is missing or mistyped. The argument is its path."""


def _exactly(value: object, kind: type) -> object:
    if type(value) is not kind:
        raise TypeError
    return value


def _number(value: object, _: type) -> object:
    return value if type(value) is int else _exactly(value, float)


def _list_hook(kind: Any) -> Hook:
    (item_kind,) = typing.get_args(kind)
    item_hook = _converter.get_structure_hook(item_kind)
    return lambda items, _: [item_hook(item, item_kind) for item in typing.cast(Any, _exactly(items, list))]


def _union_hook(kind: Any) -> Hook:
    hooks = [(_converter.get_structure_hook(option), option) for option in _options(kind)]
    nullable = types.NoneType in typing.get_args(kind)

    def hook(value: object, _: Any) -> object:
        if value is None and nullable:
            return None
        for attempt, option in hooks:
            try:
                return attempt(value, option)
            except STRUCTURE_ERRORS:
                continue
        raise TypeError

    return hook


def _payload_hook(cls: type[Payload]) -> Hook:
    def hook(fields: Any, _: Any) -> Payload:
        _exactly(fields, dict)
        payload = strict_builder(cls.class_for(fields))(fields)
        payload._raw = fields
        return payload

    return hook


def _options(kind: Any) -> list[Any]:
    if not isinstance(kind, types.UnionType):
        return [kind]
    return [option for option in typing.get_args(kind) if option is not types.NoneType]


def _is_generic(origin: object) -> Callable[[Any], bool]:
    return lambda kind: typing.get_origin(kind) is origin


def _is_subclass(base: type) -> Callable[[Any], bool]:
    return lambda kind: isinstance(kind, type) and issubclass(kind, base)


_converter = cattrs.Converter(detailed_validation=False)
for _scalar in (str, int, bool):
    _converter.register_structure_hook(_scalar, _exactly)
_converter.register_structure_hook(float, _number)
_converter.register_structure_hook(Vocabulary, lambda word, kind: kind(word))
_converter.register_structure_hook_func(_is_generic(dict), lambda value, _: _exactly(value, dict))
_converter.register_structure_hook_factory(_is_generic(list), _list_hook)
_converter.register_structure_hook_factory(lambda kind: isinstance(kind, types.UnionType), _union_hook)
_converter.register_structure_hook_factory(_is_subclass(Payload), _payload_hook)


def structure(value: object, kind: Any) -> Any:
    """Raises one of `STRUCTURE_ERRORS` unless `value` is exactly a `kind`."""
    return _converter.structure(value, kind)


_builders: dict[type, Any] = {}


def strict_builder(cls: type[T]) -> Callable[[dict[str, Any]], T]:
    """Builds a `cls`, or raises one of `STRUCTURE_ERRORS`. Generated on first use, which keeps importing fast."""
    if cls not in _builders:
        overrides: dict[str, Any] = {f.name: override(rename=wire_name(f.name)) for f in wire_fields(cls)}
        if issubclass(cls, Chunk):
            overrides |= dict.fromkeys(NOT_ON_THE_WIRE, override(omit=True))
        _builders[cls] = make_dict_structure_fn(cls, _converter, **overrides)
    builder: Callable[[dict[str, Any]], T] = _builders[cls]
    return builder


def build(cls: type[Chunk], fields: dict[str, Any]) -> Chunk:
    """A `cls` from its JSON object. Raises `DecisiveMisfit`."""
    try:
        return strict_builder(cls)(fields)
    except STRUCTURE_ERRORS:
        mistyped: list[str] = []
        chunk = salvage(cls, fields, mistyped)
        chunk.mistyped = tuple(mistyped)
        return chunk


def salvage(cls: type[T], fields: dict[str, Any], mistyped: list[str], path: str = "") -> T:
    """Build what the strict builder refused, keeping misfits as they came and listing them in `mistyped`."""
    values = {}
    for field in wire_fields(cls):
        name = wire_name(field.name)
        if name in fields or field.default is attrs.NOTHING:
            decisive = field.name in cls.decisive
            values[field.alias] = _salvage_value(fields.get(name), field.type, mistyped, path + name, decisive)
    built = cls(**values)
    if isinstance(built, Payload):
        built._raw = fields
    return built


def _salvage_value(value: Any, kind: Any, mistyped: list[str], path: str, decisive: bool) -> Any:
    try:
        return structure(value, kind)
    except STRUCTURE_ERRORS:
        pass
    for option in _options(kind):
        if type(value) is dict and _is_subclass(Payload)(option):
            return salvage(option.class_for(value), value, mistyped, f"{path}.")
        if type(value) is list and typing.get_origin(option) is list:
            (item_kind,) = typing.get_args(option)
            return [_salvage_value(item, item_kind, mistyped, f"{path}[]", decisive) for item in value]
    if decisive:
        raise DecisiveMisfit(path)
    mistyped.append(path)
    return value
