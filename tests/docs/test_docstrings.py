"""`help()` describes every public name and field, and the reference lists them all."""

import enum
import importlib
import inspect
import re
import typing
from functools import cached_property

import attrs
import griffe
import pytest
from support.paths import ROOT

PACKAGES = ["", ".operators", ".operators.chunks", ".operators.dialects", ".sinks", ".novo", ".testing"]
MODULES = [importlib.import_module(f"ssepipe{name}") for name in PACKAGES]
each_module = pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)


def public(module):
    values = {name: getattr(module, name) for name in module.__all__}
    return {name: value for name, value in values.items() if not inspect.ismodule(value)}


PUBLIC_IDS = {id(value) for module in MODULES for value in public(module).values()}


def is_ours(value):
    is_definition = inspect.isclass(value) or inspect.isfunction(value)
    return is_definition and value.__module__.startswith("ssepipe")


def written_doc(value):
    """Its own docstring, unless that is the signature that a named tuple gets by default."""
    doc = inspect.cleandoc(value.__doc__ or "")
    return "" if doc.startswith(f"{value.__name__}(") else doc


def described(docstring):
    """The names in an `Attributes:` section, as the reference's own parser reads it."""
    sections = griffe.Docstring(docstring).parse("google", warnings=False)
    listed = (section.value for section in sections if section.kind is griffe.DocstringSectionKind.attributes)
    return {field.name for fields in listed for field in fields if field.description}


def bases(cls):
    inherited = [
        base for parent in getattr(cls, "__orig_bases__", ()) if typing.is_typeddict(parent) for base in bases(parent)
    ]
    return [base for base in cls.__mro__ if is_ours(base)] + inherited


def fields(cls):
    if issubclass(cls, enum.Enum):
        return list(cls.__members__)
    if attrs.has(cls):
        return [field.name for field in attrs.fields(cls)]
    annotated = (item for base in bases(cls) for item in inspect.get_annotations(base).items())
    return [name for name, kind in annotated if "ClassVar" not in str(kind)]


def methods(cls):
    kinds = (property, cached_property, classmethod, staticmethod)
    members = (item for base in bases(cls) for item in vars(base).items())
    return {name for name, member in members if inspect.isfunction(member) or isinstance(member, kinds)}


def gaps(name, value):
    if not written_doc(value):
        yield name
    if inspect.isclass(value):
        # An inherited field may be described in a base class, if users can look that one up.
        visible = [value, *(base for base in bases(value) if id(base) in PUBLIC_IDS)]
        known = {field for cls in visible for field in described(written_doc(cls))}
        missing = [field for field in fields(value) if field not in known]
        missing += [method for method in methods(value) if not inspect.getdoc(getattr(value, method))]
        yield from (f"{name}.{member}" for member in missing if not member.startswith("_"))


def undescribed(module):
    """A constant or a type alias cannot have a docstring, so its module's docstring describes it."""
    for name, value in public(module).items():
        if is_ours(value):
            yield from gaps(name, value)
        elif name not in described(written_doc(module)):
            yield name


@each_module
def test_every_public_name_and_field_is_described(module):
    assert sorted(undescribed(module)) == []


def test_each_kind_of_gap_is_found():
    class Sample(typing.NamedTuple):
        field: int

        def method(self):
            pass

    Sample.__module__ = "ssepipe"
    assert list(gaps("Sample", Sample)) == ["Sample", "Sample.field", "Sample.method"]


@each_module
def test_the_reference_lists_every_public_name(module):
    """A name that several modules export is listed under one of them."""
    paths = re.findall(r"^::: (\S+)\.(\w+)$", (ROOT / "docs/reference.md").read_text(), re.MULTILINE)
    listed = {(name, id(getattr(importlib.import_module(parent), name))) for parent, name in paths}
    assert [name for name, value in public(module).items() if (name, id(value)) not in listed] == []
