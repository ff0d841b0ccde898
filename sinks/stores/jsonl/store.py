"""The JSON Lines store."""

import os
from collections.abc import Sequence

from ssepipe.operators.errors import SinkError
from ssepipe.operators.tables import Row
from ssepipe.sinks.stores.connection import Change, Locks
from ssepipe.sinks.stores.file_locks import FileLocks
from ssepipe.sinks.stores.jsonl.log import SPANS, Log
from ssepipe.sinks.stores.jsonl.siblings import BY_PLACE, SETS, Siblings
from ssepipe.sinks.stores.local import LocalStore, size_of
from ssepipe.sinks.stores.sql import FORMAT, STREAMS
from ssepipe.sinks.stores.sqlite import SqliteConnection, explain


class Jsonl(LocalStore):
    """Exactly once. `run.jsonl` holds the table `chunks`, `run.results.jsonl` the table `results`, and so on."""

    def _connect(self, *, writing: bool) -> "_Connection":
        return _Connection(self.path, self.timeout, writing=writing)

    def _explain(self, error: Exception) -> SinkError | None:
        return explain(error)


class _Connection(SqliteConnection):
    tables = (FORMAT, STREAMS, SPANS, SETS)

    def __init__(self, path: str, timeout: float, *, writing: bool) -> None:
        self._log, self._siblings, index = Log(path, self), Siblings(path, self), f"{path}-index"
        # Sizes first: another process that is starting this store makes the index before any line.
        filled = [file for file in (path, *self._siblings.paths.values()) if size_of(file)]
        if filled and not size_of(index):
            names = os.path.basename(filled[0]), os.path.basename(index)
            raise SinkError("{} is not ssepipe's or has lost {}, and was left untouched".format(*names))
        super().__init__(index, timeout, writing=writing)
        self._locks = FileLocks(path)

    def prepare(self) -> Locks:
        locks = super().prepare()
        with self.transaction():
            self.query(BY_PLACE)
            self._log.repair()
            self._siblings.publish()
        return locks

    def count(self, stream_id: str) -> int:
        return self._log.count(stream_id)

    def chunks(self, stream_id: str, seq: int, limit: int) -> Sequence[Row]:
        return self._log.read(stream_id, seq, limit)

    def commit(self, changes: list[Change]) -> None:
        super().commit(changes)
        if any(change.info for change in changes):
            with self.transaction():
                self._siblings.publish()

    def append_chunks(self, changes: list[Change]) -> None:
        self._log.append(changes)

    def replace_derived(self, changes: list[Change]) -> None:
        self._siblings.replace(changes)
