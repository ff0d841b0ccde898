"""Novo: long agent runs that resume after a cursor and end only with a terminal chunk."""

from functools import partial

import attrs
from yarl import URL

from ssepipe.operators.chunks import Chunk
from ssepipe.operators.chunks.base import typed
from ssepipe.operators.dialects.novo.chunks import BY_TYPE, RunMeta, WorkerMeta
from ssepipe.operators.dialects.novo.ending import RunEnding
from ssepipe.operators.dialects.novo.fold import RunFold
from ssepipe.operators.dialects.novo.payloads import Meta
from ssepipe.operators.protocol.dialect import Dialect, Position, resume_with_last_event_id
from ssepipe.operators.values.info import Ids
from ssepipe.operators.values.request import Request, join_path


def run_url(base_url: str | URL, run_id: str) -> URL:
    return join_path(base_url, "v1", "runs", run_id, "stream")


def resume_run(opening: Request, position: Position, base_url: str | URL | None = None) -> Request | None:
    """Without `base_url`, the API is taken to be where the opening request went."""
    if not opening.repeatable:  # the user's own request started the run, and must not start another
        if not position.ids.run_id:
            return None
        base_url = base_url or opening.url.with_path(opening.url.raw_path.rpartition("/v1/")[0], encoded=True)
        opening = opening.get(run_url(base_url, position.ids.run_id))
    return resume_with_last_event_id(opening, position)


def _meta(opener: Chunk, kind: type[RunMeta | WorkerMeta]) -> Meta:
    return opener.data if isinstance(opener, kind) and isinstance(opener.data, Meta) else Meta()


def _run_ids(opener: Chunk) -> Ids:
    meta = _meta(opener, RunMeta)
    return Ids(run_id=typed(meta.run_id, str), thread_id=typed(meta.thread_id, str), agent_id=typed(meta.agent_id, str))


def _worker_ids(opener: Chunk) -> Ids:
    meta = _meta(opener, WorkerMeta)
    return Ids(run_id=typed(meta.root_run_id, str), task_id=typed(meta.worker_ref, str))


def for_workers(dialect: Dialect) -> Dialect:
    """The dialect of a worker's stream, given that of its run."""
    return attrs.evolve(
        dialect,
        name="novo-worker",
        provider=dialect.provider or dialect.name,
        resume=resume_with_last_event_id,
        ending=partial(RunEnding, worker=True),
        details=partial(RunFold, worker=True),
        # A worker goes by its root run's id, and Novo does not say whose id this header has.
        id_headers={field: name for field, name in dialect.id_headers.items() if field != "run_id"},
        ids_in=_worker_ids,
        prefix="data-novo-worker-",
        own_headers=(),
    )


@attrs.frozen(kw_only=True, slots=False, eq=False, repr=False)
class _Novo(Dialect):
    """Its `chunks` are the user's own classes, which add to the bundled ones or take their place."""

    def chunk_class(self, chunk_type: str) -> type[Chunk] | None:
        return super().chunk_class(chunk_type) or BY_TYPE.get(chunk_type)


NOVO: Dialect = _Novo(
    name="novo",
    resume=resume_run,
    resumes="cursor",
    durable=True,
    openers=(RunMeta.type, WorkerMeta.type),
    ending=partial(RunEnding, worker=False),
    id_headers={
        "run_id": "novo-run-id",
        "thread_id": "novo-thread-id",
        "agent_id": "novo-agent-id",
        "protocol_version": "novo-stream-schema",
        "request_id": "x-request-id",
    },
    ids_in=_run_ids,
    details=RunFold,
    retires_ids=True,
    prefix="data-novo-",
    own_headers=("novo-run-id", "novo-thread-id", "novo-agent-id", "novo-stream-schema"),
    single_host=True,
)
"""A Novo run."""
NOVO_WORKER = for_workers(NOVO)
"""One worker of a Novo run."""
