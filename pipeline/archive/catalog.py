"""What is known of every stream in a store without reading its log, and how streams are chosen by it."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from operator import attrgetter
from typing import Any, TypedDict

import msgspec

from ssepipe.batch.columns import is_id
from ssepipe.batch.matching import comparable
from ssepipe.operators.values import json_text
from ssepipe.operators.values.errors import UsageError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.status import Status
from ssepipe.sinks.stores.connection import Connection
from ssepipe.sinks.stores.store import Store
from ssepipe.sinks.tables import RESULTS, Type, storable
from ssepipe.sinks.tables.values import cell

NO_ROWS = 0  # in place of a format version


class Selection(TypedDict, total=False):
    """Which streams are meant. One must meet all that is given.

    Attributes:
        ids: A `stream_id`, or several.
        labels: Labels with the values that they must have. Your own id columns are labels.
        status: A status, or several. A stream that has not stopped is `incomplete`.
    """

    ids: str | Iterable[str]
    labels: Mapping[str, Any]
    status: str | Iterable[str]


class Listed(msgspec.Struct, gc=False):
    """Some cells of a stream's row in `results`."""

    stream_id: str
    status: str
    started_at: str | None
    labels: str | None
    id_labels: str | None
    parent_id: str | None
    run_id: str | None
    format_version: int | None

    def own_labels(self) -> dict[str, Any]:
        """Its labels, parsed."""
        return json_text.parse(self.labels.encode()) if self.labels else {}

    def has_rows_of(self, version: int) -> bool:
        """Whether the store holds its rows of the derived tables that this format version has."""
        return (1 if self.format_version is None else self.format_version) >= version


_LISTED = RESULTS.with_only(*Listed.__struct_fields__)


def catalog(store: Store, connection: Connection) -> list[Listed]:
    """Every stream, oldest first."""
    listed = list(map(Listed, *connection.columns(_LISTED)))
    if not store.commits_atomically:  # so a stream may have no row yet, or have lost it
        unlisted = connection.revisions().by_stream.keys() - {each.stream_id for each in listed}
        listed += [_without_rows(name, found.info) for name, found in connection.find_many(unlisted).items()]
    listed.sort(key=attrgetter("stream_id"))
    listed.sort(key=lambda each: each.started_at or "")
    return listed


def chosen(listed: list[Listed], selection: Selection) -> list[Listed]:
    """Those that a selection means. Raises `UsageError` for one that is not valid."""
    if unknown := selection.keys() - Selection.__annotations__.keys():
        raise UsageError(f"streams are chosen by ids=, labels= and status=, not by {min(unknown)}=")
    if "ids" in selection:
        ids = set(named_ids(selection))
        listed = [each for each in listed if each.stream_id in ids]
    if "status" in selection:
        if not (statuses := set(_several(selection["status"]))) <= set(Status):
            raise UsageError(f"a status is one of {', '.join(Status)}")
        listed = [each for each in listed if each.status in statuses]
    for name, wanted in (selection.get("labels") or {}).items():
        listed = _with_label(listed, name, wanted)
    return listed


def named_ids(selection: Selection) -> list[str]:
    """The selection's `ids`, as a store spells them."""
    return [storable(str(each)) for each in _several(selection.get("ids", ()))]


def id_labels(listed: Iterable[Listed], labels: Iterable[Mapping[str, Any]]) -> list[str]:
    """The names of the streams' id columns. Where a stream does not say, they go by their names, such as `case_id`."""
    kinds = dict.fromkeys((each.id_labels, tuple(own)) for each, own in zip(listed, labels, strict=True))
    return list(dict.fromkeys(name for told, names in kinds for name in _names(told) or filter(is_id, names)))


@lru_cache(maxsize=64)
def _names(text: str | None) -> list[str]:
    return json_text.parse(text.encode()) if text else []


def _without_rows(stream_id: str, info: StreamInfo) -> Listed:
    started_at, labels = cell(Type.TIMESTAMP, info.started_at), cell(Type.JSON, dict(info.labels))
    status, names = info.status or Status.INCOMPLETE, cell(Type.JSON, info.id_labels)
    return Listed(stream_id, status, started_at, labels, names, info.parent_id, info.ids.run_id, NO_ROWS)


def _several(given: str | Iterable[str]) -> Iterable[str]:
    return given if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _with_label(listed: list[Listed], name: str, wanted: object) -> list[Listed]:
    held = ((each, labels[name]) for each in listed if name in (labels := each.own_labels()))
    found = [(each, value) for each, value in held if _is_same(value, wanted)]
    if len({value for _, value in found if isinstance(value, str)}) > 1:
        raise UsageError(f"the label {name!r} has several spellings of that value, as in '03' and '3': give it as text")
    return [each for each, _ in found]


def _is_same(held: object, wanted: object) -> bool:
    """Two texts must be equal. But "007" is also the 7 that a rerun through pandas has made of it."""
    if isinstance(held, str) and isinstance(wanted, str):
        return held == wanted
    return comparable(held) == comparable(wanted)
