"""Picks a sink for what `into()` is given."""

import importlib
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from ssepipe.operators.errors import UsageError
from ssepipe.sinks.calls import EachChunk
from ssepipe.sinks.protocol import Sink

Target = Sink | str | os.PathLike[str] | Callable[[Any], object]

# Module and class for each suffix and scheme. Modules are imported on use, as most need an extra.
_BY_SUFFIX = {
    **dict.fromkeys([".sqlite", ".sqlite3", ".db"], "stores.sqlite.SQLite"),
    **dict.fromkeys([".duckdb", ".ddb"], "stores.duckdb.DuckDB"),
    **dict.fromkeys([".jsonl", ".ndjson"], "stores.jsonl.Jsonl"),
    ".sse": "recorder.Recorder",
    ".parquet": "parquet.Parquet",
    ".csv": "csv.Csv",
}
_BY_SCHEME: dict[str, str] = {
    **dict.fromkeys(["postgresql", "postgres"], "stores.postgres.PostgreSQL"),
    "kafka": "kafka.Kafka",
}

_lock = threading.Lock()
_in_use: WeakValueDictionary[str, Sink] = WeakValueDictionary()


def sink_for(target: Target) -> Any:
    """Streams that name the same path or URL at the same time get the same sink."""
    if isinstance(target, str | os.PathLike):
        return _shared(os.fspath(target))
    if hasattr(target, "write"):
        return target
    if callable(target):
        return EachChunk(target)
    raise UsageError(f"a sink is a path, a URL, a function or an object with write(), not a {type(target).__name__}")


def _shared(place: str) -> Sink:
    scheme, is_url, _ = place.partition("://")
    if is_url:
        kind = _BY_SCHEME.get(scheme.lower())
        problem = f"no sink takes {scheme}:// URLs: use one of {', '.join(_BY_SCHEME)}"
    else:
        kind = _BY_SUFFIX.get(Path(place).suffix.lower())
        problem = f"cannot tell a sink from the name {place!r}: end it in one of {', '.join(_BY_SUFFIX)}"
        place = os.path.realpath(os.path.expanduser(place))
    if kind is None:
        raise UsageError(problem)
    module, _, name = kind.rpartition(".")
    with _lock:
        if (sink := _in_use.get(place)) is None:
            sink = _in_use[place] = getattr(importlib.import_module(f"ssepipe.sinks.{module}"), name)(place)
    return sink
