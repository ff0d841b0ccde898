"""The stream for a row: a question to ask, or a run to follow."""

from typing import Any

import reactivex

from ssepipe.batch.rows import Row
from ssepipe.clients.batching import RowKey
from ssepipe.operators.values.errors import Failed, UsageError
from ssepipe.operators.values.info import Ids, StreamInfo, fingerprint
from ssepipe.stream.spec import Recorded, StreamSpec
from ssepipe.stream.stream import Stream


def ask(client: Any, row: Row, options: dict[str, Any]) -> Stream:
    if row.subject is None:
        return _unsent(row, "the row has no question", options)
    stream: Stream = client.ask(row.subject, key=RowKey(_name(row)), **options)
    return stream


class Attacher:
    def __init__(self) -> None:
        self._times: dict[str, int] = {}

    def attach(self, client: Any, row: Row, options: dict[str, Any]) -> Stream:
        if row.subject is None:
            return _unsent(row, "the row has no run id", options)
        run_id = row.subject.strip()
        # A run is stored under its id, as it is outside a batch. A repeat is a row, and so a stream, of its own.
        times = self._times[run_id] = self._times.get(run_id, 0) + 1
        try:
            stream: Stream = client.run(run_id, key=run_id if times == 1 else f"{run_id}#{times}", **options)
        except UsageError as error:
            return _unsent(row, error.cause, options, Ids(run_id=run_id))
        return stream


def _name(row: Row) -> str:
    return fingerprint([row.digest, row.repeat])


def _unsent(row: Row, why: str, options: dict[str, Any], ids: Ids = Ids()) -> Stream:
    """A stream that fails at once, so that the row is in the sinks too."""
    info = StreamInfo(stream_id=_name(row), labels=options["labels"], ids=ids)
    spec = StreamSpec(source=Recorded(reactivex.throw(Failed(why))), info=info)
    return Stream(spec, keep_chunks=options.get("keep_chunks", False))
