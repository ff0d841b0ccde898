"""The JSON Lines store. A whole line is committed, and the files are written in an order that any crash may cut."""

import re
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import attrs

from ssepipe.operators.values.info import StreamInfo
from ssepipe.sinks.base import Stored
from ssepipe.sinks.stores.connection import (
    Change,
    Connection,
    Locked,
    Locks,
    Revisions,
    charged_once,
    charged_runs,
    info_json,
)
from ssepipe.sinks.stores.file_locks import WHOLE_STORE, FileLocks
from ssepipe.sinks.stores.jsonl.files import files_at
from ssepipe.sinks.stores.jsonl.table_file import TableFile
from ssepipe.sinks.stores.local import LOCKED, LocalStore
from ssepipe.sinks.tables import CHUNKS, RESULTS, Columns, Row, Table, log_entries

_LOCK_WAIT = 0.002  # seconds
_REPLACING = "\0replacing"  # a lock that keeps readers of whole tables from seeing rows half replaced


class Jsonl(LocalStore):
    """Exactly once. `run.jsonl` holds the table `chunks`, `run.results.jsonl` the table `results`, and so on."""

    commits_atomically = False

    async def open(self, stream: StreamInfo) -> Stored | None:
        stored = await super().open(stream)
        if stored is None or stored.info.dialect:
            return stored
        # Only its log is here, so the caller knows more of it. A log of format 1 does not say what it answers.
        fingerprint = stored.info.fingerprint or stream.fingerprint
        named_by_run = re.split("[/?]", stream.stream_id)[0] == stream.ids.run_id
        if stream.fingerprint and not (stored.info.fingerprint or named_by_run):
            fingerprint = "unknown"  # which no request matches
        info = attrs.evolve(stream, taken=True, started_at=stored.info.started_at, after=stored.info.after)
        return Stored(attrs.evolve(info, fingerprint=fingerprint), stored.count)

    def _open_file(self, *, writing: bool) -> Connection:
        return _Connection(self.path, self.timeout)


class _Connection(Connection):
    def __init__(self, path: str, timeout: float) -> None:
        self._files, self._locks, self._timeout = files_at(path), FileLocks(path), timeout
        self._writing = False

    def prepare(self) -> Locks:
        with self._up_to_date(*self._files.all):  # refuses before even the lock file is made
            self._writing = True
        with self._up_to_date(*self._files.all):
            for file in self._files.all:
                file.remove_draft()
                file.repair()
            self._name_unlisted_streams()
        return self._locks

    def _name_unlisted_streams(self) -> None:
        """Those of a log that was copied alone. Readers can then list the streams without reading the log."""
        files = self._files
        unlisted = [name for name in files.log.stream_ids() if name not in files.streams.revisions]
        files.streams.record((Change(name, info=info_json(self._info_from_log(name))) for name in unlisted), files.log)

    def holds_store(self) -> bool:
        with self._up_to_date(self._files.streams):
            return True

    def streams(self) -> list[StreamInfo]:
        with self._up_to_date():
            names = {*self._files.streams.revisions, *self._files.log.stream_ids()}
            return [stored.info for stored in map(self._find, names) if stored]

    def revisions(self) -> Revisions:
        streams, log = self._files.streams, self._files.log
        with self._up_to_date(streams):
            if streams.revisions:
                return Revisions(streams.revision, dict(streams.revisions))
            log.refresh()
            return Revisions(streams.revision, dict.fromkeys(log.stream_ids()))

    def columns(self, table: Table, stream_ids: Collection[str] | None = None) -> Columns:
        file = self._files.by_table[table.name]
        with self._files.mutex, self._holding(_REPLACING, needed=self._locks.is_in_use()):
            file.refresh()
            return file.columns(table, stream_ids)

    def is_being_written(self, stream_id: str) -> bool:
        return self._locks.is_taken(stream_id)

    def delete(self, stream_ids: Collection[str]) -> None:
        files = self._files
        with self._up_to_date(*files.all), self._holding(_REPLACING):
            for file in files.all:
                file.repair()
            # The streams' own file comes last, so that a deletion which was cut short can be repeated.
            for file in (files.log, *files.derived):
                if any(map(file.count, stream_ids)):
                    file.rewrite_without(stream_ids)
            files.streams.delete(stream_ids)

    def erase_deleted(self) -> None:
        """`delete` has written the files anew."""

    def find_many(self, stream_ids: Collection[str]) -> dict[str, Stored]:
        if not stream_ids:  # which spares reading the log
            return {}
        with self._up_to_date():
            return {name: stored for name in stream_ids if (stored := self._find(name))}

    def _find(self, stream_id: str) -> Stored | None:
        count = self._files.log.count(stream_id)
        if (noted := self._files.streams.latest(stream_id)) is None:
            return Stored(self._info_from_log(stream_id), count) if count else None
        count_then, info = noted[0], StreamInfo.from_dict(noted[1])
        if count_then and not count:  # its log has been deleted
            return None
        if count_then != count:  # the ending that was noted is not this log's
            info = attrs.evolve(info, status=None, error=None, error_code=None)
        return Stored(info, count)

    def _info_from_log(self, stream_id: str) -> StreamInfo:
        [row] = self._files.log.rows(stream_id, 0, 1)
        started_at, fingerprint = log_entries([row])[0].received_at, row[CHUNKS.names.index("fingerprint")]
        _, is_tail, cursor = stream_id.rpartition("?after=")
        after = int(cursor) if is_tail and cursor.isdecimal() else None
        return StreamInfo(stream_id=stream_id, taken=True, started_at=started_at, fingerprint=fingerprint, after=after)

    def in_thread(self, thread_id: str) -> Collection[str]:
        results = self._files.results
        with self._up_to_date(results):
            names = set(results.by_thread.get(thread_id, ()))
            now = results.columns(RESULTS.with_only("stream_id", "thread_id"), names)
            return [name for name, thread in zip(*now, strict=True) if thread == thread_id]

    def chunks(self, stream_id: str, seq: int, limit: int) -> Sequence[Row]:
        with self._up_to_date(self._files.log):
            return self._files.log.rows(stream_id, seq, limit)

    def commit(self, changes: list[Change]) -> None:
        files = self._files
        growing, stopped = [c for c in changes if c.chunks], [c for c in changes if c.stopped]
        touched = files.all if stopped else [files.streams, files.log]
        with self._up_to_date(*touched):
            files.log.check_next(growing)
            for file in touched:
                file.repair()
            # A stream is named before its chunks, and noted as ended only after all of its rows.
            files.streams.record((change for change in changes if change.info and not change.stopped), files.log)
            if growing:
                files.log.extend(growing)
            if stopped:
                replaces = any(file.count(change.stream_id) for file in files.derived for change in stopped)
                with self._holding(_REPLACING, needed=replaces):
                    self._replace_sets(stopped)
                files.streams.record(stopped, files.log)

    def _replace_sets(self, changes: list[Change]) -> None:
        names = [change.stream_id for change in changes]
        earlier = [row for run in charged_runs(changes) for row in self._files.results.rows_of_run(run)]
        results = charged_once(changes, (row for row in earlier if row[0] not in names))
        for file in self._files.derived:
            table = file.table
            sets = [[row] for row in results] if table is RESULTS else [change.derived[table] for change in changes]
            file.replace(dict(zip(names, sets, strict=True)))

    def close(self) -> None:
        self._locks.release_all()

    @contextmanager
    def _up_to_date(self, *files: TableFile) -> Iterator[None]:
        """A writer also keeps other writers out meanwhile. Most work needs only the streams and the log."""
        with self._holding(WHOLE_STORE, needed=self._writing), self._files.mutex:
            for file in files or (self._files.streams, self._files.log):
                file.refresh()
            yield

    @contextmanager
    def _holding(self, lock: str, *, needed: bool = True) -> Iterator[None]:
        deadline = time.monotonic() + self._timeout
        while needed and not self._locks.take(lock):
            if time.monotonic() > deadline:
                raise Locked(LOCKED)
            time.sleep(_LOCK_WAIT)
        try:
            yield
        finally:
            if needed:
                self._locks.release(lock)
