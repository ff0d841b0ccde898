"""Rebuilds stored streams from their logs. Nothing here creates or changes a store."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import itemgetter

import attrs

from ssepipe.archive.opening import naming, store_for
from ssepipe.bridge.blocking import wait
from ssepipe.operators.answer.citations.values import MARKS
from ssepipe.operators.answer.result import Result
from ssepipe.operators.dialects import Dialect
from ssepipe.operators.protocol import registry
from ssepipe.operators.values import json_text
from ssepipe.operators.values.errors import SinkError, UsageError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.limits import LIMITS, Limits
from ssepipe.sinks.base import Entry, Stored
from ssepipe.sinks.stores.connection import Connection
from ssepipe.sinks.tables import CHUNKS, Row, Table, log_entries, storable
from ssepipe.sinks.tables.groups import groups_of
from ssepipe.sinks.targets import Target
from ssepipe.stream.history import History, Read
from ssepipe.stream.spec import StreamSpec
from ssepipe.stream.stream import Stream

_SAMPLE = 2048  # chunks
_MARK_TYPES = {mark.type for mark in MARKS}
_GROUP_STREAMS, _GROUP_CHUNKS = 500, 50_000  # what is read at once


def stored(target: Target) -> list[StreamInfo]:
    """The streams in a store, oldest first. `status` is None for one that is running, or whose process died."""
    with naming(store := store_for(target)), store.reading() as connection:
        return sorted(connection.streams(), key=lambda info: (info.started_at or 0, info.stream_id))


def load(
    target: Target,
    stream_id: str,
    *,
    dialect: Dialect | str | None = None,
    keep_chunks: bool = False,
    limits: Limits = LIMITS,
) -> Result:
    """A stored stream's `Result`, whole or not, rebuilt from its log. A dialect of your own goes in `dialect`."""
    store, name = store_for(target), storable(str(stream_id))
    with naming(store), store.reading() as connection:
        if (found := connection.find(name)) is None:
            raise UsageError(f"{store.name} holds no stream {stream_id!r}")
        info = _recognised(found.info, log_entries(connection.chunks(name, 0, _SAMPLE)))

        async def read(seq: int, limit: int) -> list[Entry]:
            try:
                return log_entries(await asyncio.to_thread(connection.chunks, name, seq, limit))
            except SinkError:
                raise
            except Exception as error:  # must not pass for a fault of the stream's
                raise SinkError(f"the log could not be read ({type(error).__name__})") from error

        spec = StreamSpec.of_history(History(info, found.count, read), dialect, limits)
        return wait(Stream(spec, keep_chunks=keep_chunks).result(check=False))


@attrs.frozen
class Rebuilder:
    """Makes streams of stored logs. `dialects` are those that are not known by their names."""

    dialects: Mapping[str, Dialect]
    limits: Limits

    def spec(self, history: History, sample: list[Entry]) -> StreamSpec:
        """`sample` is the log's beginning."""
        history = attrs.evolve(history, info=_recognised(history.info, sample[:_SAMPLE]))
        return StreamSpec.of_history(history, self.dialects.get(history.info.dialect), self.limits)

    def streams(
        self, connection: Connection, stream_ids: Iterable[str], *, keep_chunks: bool = False
    ) -> Iterator[list[Stream]]:
        """In groups, each of which holds its logs in memory."""
        for group in stored_groups(connection, stream_ids):
            logs = {name: log_entries(rows) for name, rows in logs_of(connection, group).items()}
            histories = {name: History(each.info, each.count, _reader(logs[name])) for name, each in group.items()}
            yield [Stream(self.spec(histories[name], logs[name]), keep_chunks=keep_chunks) for name in group]

    def results(
        self, connection: Connection, stream_ids: Iterable[str], *, keep_chunks: bool = False
    ) -> Iterator[Result]:
        """In the order given, without those that have just been deleted."""
        for streams in self.streams(connection, stream_ids, keep_chunks=keep_chunks):
            yield from wait(_results(streams))


def stored_groups(connection: Connection, stream_ids: Iterable[str]) -> Iterator[dict[str, Stored]]:
    """The streams in the order given, in groups whose logs fit in memory together."""
    for names in groups_of(_GROUP_STREAMS, stream_ids):
        found = connection.find_many(names)
        group: dict[str, Stored] = {}
        chunks = 0
        for name in filter(found.__contains__, names):
            group[name], chunks = found[name], chunks + found[name].count
            if chunks >= _GROUP_CHUNKS:
                yield group
                group, chunks = {}, 0
        if group:
            yield group


def logs_of(connection: Connection, streams: Mapping[str, Stored]) -> dict[str, list[Row]]:
    """Each stream's rows of `chunks`, as far as it had come when it was found."""
    logs = rows_by_stream(connection, CHUNKS, list(streams))
    for name, rows in logs.items():
        del rows[(count := streams[name].count) :]
        if count and (len(rows) < count or rows[-1][1] != count - 1):
            raise SinkError(f"the stored log of {name!r} has a gap")
    return logs


def rows_by_stream(connection: Connection, table: Table, stream_ids: Sequence[str]) -> dict[str, list[Row]]:
    """Each stream's rows of a table, in the order of its key."""
    found: dict[str, list[Row]] = {name: [] for name in stream_ids}
    for row in zip(*connection.columns(table, stream_ids), strict=True):
        found[row[0]].append(row)
    by_key = itemgetter(*map(table.names.index, table.key))
    for rows in found.values():
        rows.sort(key=by_key)
    return found


def _recognised(info: StreamInfo, sample: list[Entry]) -> StreamInfo:
    """Fills in what only the log tells: it may have been copied without its info, and format 1 notes no pipelines."""
    if info.began is None and info.fingerprint is None and any(map(_is_mark, sample)):
        info = attrs.evolve(info, processed=True)
    if info.dialect:
        return info
    chunks = [json_text.parse(entry.payload.encode()) for entry in sample]
    with_ids = any(entry.cursor is not None or entry.event_id for entry in sample)
    dialect = registry.recognise({}, [c for c in chunks if isinstance(c, dict)]) or registry.stock(with_ids=with_ids)
    return attrs.evolve(info, dialect=dialect.name)


def _is_mark(entry: Entry) -> bool:
    return entry.type in _MARK_TYPES and '"partId"' in entry.payload


def _reader(log: list[Entry]) -> Read:
    async def read(seq: int, limit: int) -> list[Entry]:
        return log[seq : seq + limit]

    return read


async def _results(streams: list[Stream]) -> list[Result]:
    return await asyncio.gather(*(stream.result(check=False) for stream in streams))
