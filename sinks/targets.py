"""Picks a sink for what `into()` is given."""

import importlib
import io
import os
import re
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import unquote
from weakref import WeakValueDictionary

from ssepipe.operators.values.errors import UsageError
from ssepipe.sinks.base import Sink, is_store
from ssepipe.sinks.forks import in_each_child
from ssepipe.sinks.writing.calls import EachChunk


class _Writes(Protocol):
    def write(self, batch: Any, /) -> Any: ...


Target = _Writes | str | os.PathLike[str] | Callable[[Any], object]

# Module and class for each suffix and scheme. Modules are imported on use, as most need an extra.
_BY_SUFFIX = {
    **dict.fromkeys([".sqlite", ".sqlite3", ".db"], "stores.sqlite.SQLite"),
    **dict.fromkeys([".duckdb", ".ddb"], "stores.duckdb.DuckDB"),
    **dict.fromkeys([".jsonl", ".ndjson"], "stores.jsonl.Jsonl"),
    ".sse": "files.recorder.Recorder",
    ".parquet": "files.parquet.Parquet",
    ".csv": "files.csv.Csv",
}
_BY_SCHEME: dict[str, str] = {
    **dict.fromkeys(["postgresql", "postgres"], "stores.postgres.PostgreSQL"),
    "kafka": "kafka.Kafka",
}
_FILE_BY_SCHEME = {"sqlite": _BY_SUFFIX[".sqlite"], "duckdb": _BY_SUFFIX[".duckdb"]}
_URL = re.compile(r"([a-z][a-z0-9]*)(?:\+\w+)?://(.*)", re.IGNORECASE | re.DOTALL)  # SQLAlchemy's name a driver too
_WITH_PASSWORD = re.compile(r"(^|[\s;])(password|pwd)\s*=|://", re.IGNORECASE)

_lock = threading.Lock()
_in_use: WeakValueDictionary[tuple[str, str], Sink] = WeakValueDictionary()


@in_each_child
def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


def sink_for(target: Target) -> Any:
    """Streams that name the same path or URL at the same time get the same sink."""
    if isinstance(target, str | os.PathLike):
        return _shared(os.fspath(target))
    if isinstance(target, io.IOBase):
        raise UsageError("an open file is not a sink: give its path, or a function that writes each chunk to it")
    if hasattr(target, "write"):
        return target
    if callable(target):
        return EachChunk(target)
    raise UsageError(f"a sink is a path, a URL, a function or an object with write(), not a {type(target).__name__}")


def sinks_for(targets: Iterable[Target]) -> list[Any]:
    """Each sink once. A store named twice would wait for its own lock."""
    chosen = [sink_for(target) for target in targets]
    return list({getattr(sink, "name", id(sink)) if is_store(sink) else id(sink): sink for sink in chosen}.values())


def _shared(given: str) -> Sink:
    kind, place = _of_url(url) if (url := _URL.fullmatch(given)) else (_kind_of_file(given), real_path(given))
    module, _, name = kind.rpartition(".")
    with _lock:
        if (sink := _in_use.get((kind, place))) is None:
            sink = _in_use[kind, place] = getattr(importlib.import_module(f"ssepipe.sinks.{module}"), name)(place)
    return sink


def _of_url(url: re.Match[str]) -> tuple[str, str]:
    scheme, rest = url[1].lower(), url[2]
    if scheme in _BY_SCHEME:
        return _BY_SCHEME[scheme], url[0]
    if scheme == "file":
        if not (rest := rest.removeprefix("localhost")).startswith("/"):
            raise UsageError("a file URL is file:///absolute/path, on this machine")
        from urllib.request import url2pathname  # slow to import

        return _kind_of_file(path := url2pathname(rest)), real_path(path)
    if scheme in _FILE_BY_SCHEME:
        if not re.fullmatch(r"/(?!:memory:)[^?]+", rest):
            raise UsageError(f"use {scheme}:///relative/path or {scheme}:////absolute/path, without a host or a query")
        return _FILE_BY_SCHEME[scheme], real_path(unquote(rest[1:]))
    raise UsageError(f"no sink takes {scheme}:// URLs: use one of {', '.join([*_BY_SCHEME, *_FILE_BY_SCHEME, 'file'])}")


def _kind_of_file(path: str) -> str:
    if (kind := _BY_SUFFIX.get(Path(path).suffix.lower())) and not _WITH_PASSWORD.search(path):
        return kind
    advice = f"end it in one of {', '.join(_BY_SUFFIX)}"
    if re.fullmatch(r"[\w ./\\~-]*", path):
        raise UsageError(f"cannot tell a sink from the name {path!r}: {advice}")
    # It may be a connection string, so it is not quoted.
    raise UsageError(f"cannot tell a sink from that name: {advice}, or give a connection string to PostgreSQL()")


def real_path(path: str | os.PathLike[str]) -> str:
    return os.path.realpath(os.path.expanduser(path))
