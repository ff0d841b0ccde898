"""Copies stored streams to another destination, with no request."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import attrs

from ssepipe.archive.catalog import Listed
from ssepipe.archive.load import Rebuilder, logs_of, stored_groups
from ssepipe.archive.opening import naming
from ssepipe.archive.rows import locked, stored_changes, whole_receipts
from ssepipe.bridge.blocking import wait
from ssepipe.operators.values.errors import UsageError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.sinks.base import Stored
from ssepipe.sinks.files.table_files import TableFiles
from ssepipe.sinks.held import held_open
from ssepipe.sinks.stores.connection import Change, Connection, info_json
from ssepipe.sinks.stores.store import Store
from ssepipe.sinks.tables import CHUNKS, FORMAT_VERSION, RESULT_TABLES, RESULTS, Row, Table, Type, result_rows
from ssepipe.sinks.tables.values import cell
from ssepipe.sinks.writing.writer import name_of
from ssepipe.stream.stream import Stream

_PAYLOAD = CHUNKS.names.index("payload")
_LABELS = RESULTS.names.index("labels")


@attrs.define
class _Copy:
    stored: Stored
    change: Change  # which would write all of it but its log
    log: list[Row]

    def keep_labels_of(self, theirs: StreamInfo) -> None:
        """Labels merge, so that a repeated copy does not erase what was added at the destination."""
        if theirs.labels.keys() - self.stored.info.labels.keys():
            labels = {**theirs.labels, **self.stored.info.labels}
            self.stored = Stored(attrs.evolve(self.stored.info, labels=labels), self.stored.count)
            self.change.info, [row] = info_json(self.stored.info), self.change.derived[RESULTS]
            self.change.derived[RESULTS] = [(*row[:_LABELS], cell(Type.JSON, labels), *row[_LABELS + 1 :])]

    def with_log(self) -> Change:
        return attrs.evolve(self.change, chunks=CHUNKS.transposed(self.log) if self.log else [])


_Group = dict[str, _Copy]


class Copier:
    """Stores and table files get the rows as they are. Any other sink gets each stream anew from its log."""

    def __init__(
        self, source: Store, connection: Connection, streams: list[Listed], everyone: list[Listed], rebuilder: Rebuilder
    ) -> None:
        self._source, self._connection, self._rebuilder = source, connection, rebuilder
        self._streams, self._everyone = {each.stream_id: each for each in streams}, everyone

    def copy_to(self, sink: Any) -> None:
        """Raises `SinkError` or `UsageError`, which name the side that is at fault."""
        if name_of(sink) == self._source.name:
            raise UsageError("a store cannot be copied to itself")
        if getattr(sink, "wants", None) == "wire":
            raise UsageError(f"{name_of(sink)} records the bytes of connections, which a store does not keep")
        with naming(sink):
            if isinstance(sink, Store):
                _to_store(sink, self._groups())
            elif isinstance(sink, TableFiles):
                sink.write_set(map(_tables, self._groups()))
            else:
                wait(_to_sink(sink, self._rebuilt()))

    def _groups(self) -> Iterator[_Group]:
        connection = self._connection
        with naming(self._source), self._source.explaining():
            receipts = whole_receipts(connection, self._everyone)
            for found in stored_groups(connection, self._streams):
                changes = {change.stream_id: change for change in stored_changes(connection, found, receipts)}
                lacking = [name for name in found if not self._streams[name].has_rows_of(FORMAT_VERSION)]
                for name, result in zip(lacking, self._rebuilder.results(connection, lacking), strict=True):
                    changes[name].derived = {table: result_rows(table, result) for table in RESULT_TABLES}
                logs = logs_of(connection, found)
                yield {name: _Copy(stored, changes[name], logs[name]) for name, stored in found.items()}

    def _rebuilt(self) -> Iterator[list[Stream]]:
        with naming(self._source), self._source.explaining():
            yield from self._rebuilder.streams(self._connection, self._streams)


def _to_store(store: Store, groups: Iterable[_Group]) -> None:
    with store.writing() as (connection, locks):
        for group in groups:
            with locked(locks, group, store.timeout):
                held = connection.find_many(group)
                for name in held:
                    group[name].keep_labels_of(held[name].info)
                differing = {name: theirs for name, theirs in held.items() if theirs != group[name].stored}
                for name, log in logs_of(connection, differing).items():
                    ours = group[name]
                    if _goes_further(ours.stored, ours.log, held[name], log, store):
                        del ours.log[: len(log)], held[name]
                if changes := [ours.with_log() for name, ours in group.items() if name not in held]:
                    connection.commit(changes)


def _goes_further(ours: Stored, our_log: Sequence[Row], theirs: Stored, their_log: Sequence[Row], store: Store) -> bool:
    """Whether a stream should replace what the destination has of it. Neither may contradict the other."""
    same_log = all(a[_PAYLOAD].split() == b[_PAYLOAD].split() for a, b in zip(our_log, their_log, strict=False))
    if not same_log or len({ours.info.fingerprint, theirs.info.fingerprint} - {None}) > 1:
        raise UsageError(
            f"{store.name} holds another stream under the id {ours.info.stream_id!r}, which was left as it is"
        )
    return (ours.count, ours.info.status is not None) >= (theirs.count, theirs.info.status is not None)


def _tables(group: _Group) -> dict[Table, list[Row]]:
    tables = {table: [row for each in group.values() for row in each.change.derived[table]] for table in RESULT_TABLES}
    return tables | {CHUNKS: [row for each in group.values() for row in each.log]}


async def _to_sink(sink: Any, groups: Iterator[list[Stream]]) -> None:
    async with held_open([sink]):
        while streams := await asyncio.to_thread(lambda: next(groups, None)):
            for stream in streams:
                await stream.into(sink, check=False)
