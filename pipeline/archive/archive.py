"""A store as a whole."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Unpack

import attrs

from ssepipe.archive import deleting
from ssepipe.archive.catalog import Listed, Selection, catalog, chosen, named_ids
from ssepipe.archive.copying import Copier
from ssepipe.archive.following import following
from ssepipe.archive.load import Rebuilder, stored_groups
from ssepipe.archive.log_reader import LogReader
from ssepipe.archive.opening import naming, store_for
from ssepipe.batch.results import Results
from ssepipe.operators.dialects import Dialect
from ssepipe.operators.values.errors import UsageError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.limits import LIMITS, Limits
from ssepipe.sinks.stores.connection import Connection
from ssepipe.sinks.tables import table_named
from ssepipe.sinks.tables.frames import as_pandas, as_polars
from ssepipe.sinks.targets import Target, sink_for
from ssepipe.stream.stream import Stream

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa


@attrs.frozen
class Changes:
    """What has changed in a store since an earlier point.

    Attributes:
        point: Pass it as `since` next time.
        changed: The ids of the streams that have stopped or been relabelled since, and of all that are running.
        present: The ids of all streams. Any other that you have loaded has been deleted.
    """

    point: int
    changed: list[str] = attrs.field(repr=lambda ids: f"<{len(ids)} ids>")
    present: frozenset[str] = attrs.field(repr=lambda ids: f"<{len(ids)} ids>")


class Archive:
    """Reads a store as a whole, also while it is being written. It needs no key, and only `delete` changes the store.

    Each call sees the store as it is then, and blocks, except for `follow`. Streams come oldest first. Most methods
    take a `Selection` as keywords, and raise `SinkError` if the store cannot be read.

    Args:
        target: A store, or its path or URL.
        dialect: A dialect of your own, for the streams that were stored under its name.
        limits: The limits under which logs are read.

    Raises:
        UsageError: `target` is another kind of sink. The methods raise it if there is no file at its path.
    """

    def __init__(self, target: Target, *, dialect: Dialect | None = None, limits: Limits = LIMITS) -> None:
        self._store = store_for(target)
        self._rebuilder = Rebuilder({dialect.name: dialect} if dialect else {}, limits)
        self._reader: tuple[asyncio.AbstractEventLoop, LogReader] | None = None

    def __repr__(self) -> str:
        return f"<Archive {self._store.name}>"

    def streams(self, **selection: Unpack[Selection]) -> list[StreamInfo]:
        """What is known of each stream. `status` is None for one that is running, or whose process died."""
        with self._selecting(selection) as (connection, streams, _):
            groups = stored_groups(connection, (each.stream_id for each in streams))
            return [stored.info for group in groups for stored in group.values()]

    def results(self, *, keep_chunks: bool = False, **selection: Unpack[Selection]) -> Results:
        """The streams' `Result`s, whole or not, rebuilt from their logs. With `ids`, they come in that order."""
        with self._selecting(selection, strict=True) as (connection, streams, _):
            ids = (each.stream_id for each in streams)
            return Results(list(self._rebuilder.results(connection, ids, keep_chunks=keep_chunks)))

    def to_arrow(self, table: str = "results", **selection: Unpack[Selection]) -> "pa.Table":
        """One of the tables, with your id columns. In `results`, every label is a column."""
        from ssepipe.archive.tables import read_table

        declared = table_named(table)
        with self._selecting(selection) as (connection, streams, everyone):
            return read_table(connection, declared, streams, everyone, self._rebuilder)

    def to_pandas(self, table: str = "results", **selection: Unpack[Selection]) -> "pd.DataFrame":
        """Like `to_arrow`, as a pandas `DataFrame`."""
        return as_pandas(lambda: self.to_arrow(table, **selection))

    def to_polars(self, table: str = "results", **selection: Unpack[Selection]) -> "pl.DataFrame":
        """Like `to_arrow`, as a Polars `DataFrame`."""
        return as_polars(lambda: self.to_arrow(table, **selection))

    def follow(self, stream_id: str) -> Stream:
        """A stream's chunks from its beginning, and on as they are stored, until it stops. It takes no lock.

        Like the stream itself, it raises a `StreamError` at the end unless the answer is whole.
        """
        return following(self._log_reader, str(stream_id), self._rebuilder)

    def changes(self, since: int | None = None) -> Changes:
        """What an incremental load must read. `since` is an earlier call's `point`; without it, everything is new."""
        with self._reading() as connection:
            latest, revisions = connection.revisions()
        if since is not None and not 0 <= since <= latest:
            raise UsageError(f"{self._store.name} has not reached the point {since}: is it another store?")
        changed = [name for name, at in revisions.items() if since is None or at is None or at > since]
        return Changes(latest, sorted(changed), frozenset(revisions))

    def copy_to(self, target: Target, **selection: Unpack[Selection]) -> int:
        """Write the streams to another destination, with no request. Returns how many were chosen.

        A store gets only what it lacks, so a copy can be repeated. Parquet and CSV get one whole set of files.

        Raises:
            UsageError: The destination holds another stream under one of the ids.
        """
        sink = sink_for(target)
        with self._selecting(selection, strict=True) as (connection, streams, everyone):
            Copier(self._store, connection, streams, everyone, self._rebuilder).copy_to(sink)
        return len(streams)

    def delete(self, **selection: Unpack[Selection]) -> list[str]:
        """Delete the streams and their workers, and erase their text from the files. Returns their ids.

        Raises:
            UsageError: The selection is empty, and so would mean everything.
            SinkError: One of them is being written, or another connection keeps the file from being erased.
        """
        if not (selection.keys() - {"labels"} or selection.get("labels")):
            raise UsageError("choose the streams to delete by ids=, labels= or status=")
        with self._selecting(selection) as (connection, streams, everyone):
            ids, is_store = deleting.with_dependents(streams, everyone), connection.holds_store()
        if is_store:
            with naming(self._store):
                deleting.delete(self._store, ids, everyone)
        return ids

    def _log_reader(self) -> LogReader:
        loop = asyncio.get_running_loop()
        if self._reader is None or self._reader[0] is not loop:
            self._reader = loop, LogReader(self._store)
        return self._reader[1]

    @contextmanager
    def _reading(self) -> Iterator[Connection]:
        with naming(self._store), self._store.reading(may_be_empty=True) as connection:
            yield connection

    @contextmanager
    def _selecting(
        self, selection: Selection, *, strict: bool = False
    ) -> Iterator[tuple[Connection, list[Listed], list[Listed]]]:
        """A connection, the chosen streams and all streams. With `strict`, an unknown id is an error."""
        if "ids" in selection:
            selection = {**selection, "ids": named_ids(selection)}  # which may have been an iterator
        with self._reading() as connection:
            everyone = catalog(self._store, connection)
            streams = chosen(everyone, selection)
            if strict and "ids" in selection:
                places = {name: place for place, name in enumerate(selection["ids"])}
                if unknown := places.keys() - {each.stream_id for each in everyone}:
                    raise UsageError(f"{self._store.name} holds no stream {min(unknown)!r}")
                streams.sort(key=lambda each: places[each.stream_id])
            yield connection, streams, everyone
