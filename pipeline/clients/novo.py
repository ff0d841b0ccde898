"""The client for Novo's long agent runs."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Unpack

import attrs
import reactivex
from reactivex import Observable
from yarl import URL

from ssepipe.clients.base import AskOptions, ClientOptions, key_setting, setting
from ssepipe.clients.batching import RunsMany
from ssepipe.clients.novo_tree import Tree
from ssepipe.http.key_source import ApiKey
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.core.stage import Operator
from ssepipe.operators.dialects import NOVO, Dialect
from ssepipe.operators.dialects.novo.dialect import for_workers, resume_run, run_url
from ssepipe.operators.dialects.novo.waiting import leave_when_waiting
from ssepipe.operators.values.errors import ProtocolError, UsageError
from ssepipe.operators.values.info import Ids, StreamInfo, fingerprint
from ssepipe.operators.values.request import Request, join_path
from ssepipe.stream.stream import Stream


class Novo(RunsMany):
    """Reads Novo's runs. The key and the address default to NOVO_API_KEY and NOVO_BASE_URL.

    Attributes:
        dialect: The dialect of runs. That of workers is derived from it.
        last_batch: The latest batch that has ended, however it did. After Ctrl-C, it holds what had finished.
        base_url: The API's address.
    """

    dialect: Dialect = NOVO

    def __init__(
        self, api_key: ApiKey | None = None, base_url: str | None = None, **options: Unpack[ClientOptions]
    ) -> None:
        super().__init__(**options)
        self._use_key(key_setting(api_key, "NOVO_API_KEY"), "Authorization", "Bearer ")
        self.base_url = join_path(setting(base_url, "base_url", "NOVO_BASE_URL"))

    def run(self, run_id: str, *, after: int | None = None, wait: bool = True, **options: Unpack[AskOptions]) -> Stream:
        """Attach to a run, from its beginning or after a cursor.

        With `wait=False`, the stream ends once the run has waited for a person for two seconds. Its result is then
        `incomplete`, with the error code `waiting`.
        """
        dialect = self.dialect if wait else _with_operator(self.dialect, leave_when_waiting(is_worker=False))
        return self._attach(dialect, run_id, None, after, options)

    def worker(
        self,
        run_id: str,
        worker_ref: str,
        *,
        after: int | None = None,
        wait: bool = True,
        **options: Unpack[AskOptions],
    ) -> Stream:
        """Attach to one worker. `run_id` is the root run's, also for a worker's worker.

        With `wait=False`, the stream ends at any silence of two seconds.
        """
        dialect = self.dialect if wait else _with_operator(self.dialect, leave_when_waiting(is_worker=True))
        return self._attach(dialect, run_id, worker_ref, after, options)

    def tree(
        self,
        run_id: str,
        *,
        labels: Mapping[str, Any] | None = None,
        keep_chunks: bool = False,
        headers: Mapping[str, str] | None = None,
    ) -> Tree:
        """A run and its workers, as they appear. The options apply to every stream."""
        options = AskOptions(labels=labels or {}, keep_chunks=keep_chunks, headers=headers or {})
        run_url(self.base_url, run_id)  # refuses a bad id now
        return Tree(partial(self._branch, run_id, options))

    def post(self, path: str, json: Any, **options: Unpack[AskOptions]) -> Stream:
        """The stream that answers a POST to `path`, under the base URL, such as one that starts a run."""
        given = URL(path)
        if given.absolute:
            raise UsageError("post() takes a path under the base URL: use open() for a request to another address")
        url = join_path(self.base_url, *given.parts[given.path.startswith("/") :]).extend_query(given.query)
        info = StreamInfo(fingerprint=fingerprint([path, json]))
        return self.open(Request("POST", url, json=json), info=info, **options)

    def open(
        self,
        request: Request,
        dialect: Dialect | None = None,
        info: StreamInfo | None = None,
        *,
        source: Observable[bytes] | None = None,
        **options: Unpack[AskOptions],
    ) -> Stream:
        """The stream that a request of your own opens. Unless it is a GET, a cut is resumed at the run's stream."""
        dialect = dialect or self.dialect
        if dialect.resume is resume_run and not request.repeatable:
            dialect = attrs.evolve(dialect, resume=partial(resume_run, base_url=self.base_url))
        return super().open(request, dialect, info, source=source, **options)

    def worker_url(self, run_id: str, worker_ref: str) -> URL | str:
        """Novo does not document this path. Override the method if yours differs."""
        return join_path(self.base_url, "v1", "runs", run_id, "workers", worker_ref, "stream")

    def _attach(
        self, dialect: Dialect, run_id: str, worker_ref: str | None, after: int | None, options: AskOptions
    ) -> Stream:
        if after is not None and (type(after) is not int or after < 0):
            raise UsageError("after= takes a cursor, which is an integer from 0 up")
        url = run_url(self.base_url, run_id) if worker_ref is None else self.worker_url(run_id, worker_ref)
        dialect = dialect if worker_ref is None else for_workers(dialect)
        return self.open(Request("GET", url), dialect, _info(run_id, worker_ref, after), **options)

    def _branch(self, run_id: str, options: AskOptions, worker_ref: str | None, look: Operator[Chunk, Chunk]) -> Stream:
        dialect = _with_operator(self.dialect, look)
        try:
            return self._attach(dialect, run_id, worker_ref, None, options)
        except UsageError as error:  # the service chose the ref, and one bad worker must not end the others
            failing = reactivex.throw(ProtocolError(f"the worker cannot be opened: {error.cause}"))
            request, info = Request("GET", self.base_url), _info(run_id, worker_ref, None)
            return self.open(request, for_workers(dialect), info, source=failing, **options)


def _with_operator(dialect: Dialect, operator: Operator[Chunk, Chunk]) -> Dialect:
    return attrs.evolve(dialect, operators=lambda *given: (operator, *dialect.operators(*given)))


def _info(run_id: str, worker_ref: str | None, after: int | None) -> StreamInfo:
    info = StreamInfo(
        stream_id=run_id, after=after, ids=Ids(run_id=run_id), fingerprint=fingerprint([run_id, worker_ref])
    )
    return info if worker_ref is None else attrs.evolve(info, stream_id=f"{run_id}/{worker_ref}", parent_id=run_id)
