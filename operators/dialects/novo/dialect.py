"""Novo: long agent runs that resume after a cursor and end only with a terminal chunk.

The rest of this package is imported on first use, so that readers of other services do not pay for its classes.
"""

from functools import partial
from typing import TYPE_CHECKING

import attrs
from yarl import URL

from ssepipe.operators.answer.timeline import Timeline
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.protocol.dialect import Details, Dialect, resume_with_last_event_id
from ssepipe.operators.protocol.endings import Ending
from ssepipe.operators.values.request import Request, join_path

if TYPE_CHECKING:
    from ssepipe.operators.state.progress import Position


class _Novo(Dialect):
    """Its `chunks` are the user's own classes, which take the place of the bundled ones."""

    def chunk_class(self, chunk_type: str) -> type[Chunk] | None:
        from ssepipe.operators.dialects.novo.chunks import BY_TYPE

        return super().chunk_class(chunk_type) or BY_TYPE.get(chunk_type)


def _ending(*, worker: bool = False) -> Ending:
    from ssepipe.operators.dialects.novo.ending import RunEnding

    return RunEnding(worker=worker)


def _details(timeline: Timeline, *, worker: bool = False) -> Details:
    from ssepipe.operators.dialects.novo.fold import RunFold

    return RunFold(timeline, worker=worker)


def run_url(base_url: str | URL, run_id: str) -> URL:
    return join_path(base_url, "v1", "runs", run_id, "stream")


def resume_run(opening: Request, position: "Position", base_url: str | URL | None = None) -> Request | None:
    """Without `base_url`, the API is taken to be where the opening request went."""
    if not opening.repeatable:  # the user's own request started the run, and must not start another
        if not position.ids.run_id:
            return None
        base_url = base_url or opening.url.with_path(opening.url.raw_path.rpartition("/v1/")[0], encoded=True)
        opening = opening.get(run_url(base_url, position.ids.run_id))
    return resume_with_last_event_id(opening, position)


def for_workers(dialect: Dialect) -> Dialect:
    """The dialect of a worker's stream, given that of its run."""
    return attrs.evolve(
        dialect,
        name="novo-worker",
        resume=resume_with_last_event_id,
        ending=partial(_ending, worker=True),
        details=partial(_details, worker=True),
        prefix="data-novo-worker-",
    )


NOVO: Dialect = _Novo(
    name="novo",
    resume=resume_run,
    ending=_ending,
    durable=True,
    id_headers={
        "run_id": "novo-run-id",
        "thread_id": "novo-thread-id",
        "agent_id": "novo-agent-id",
        "protocol_version": "novo-stream-schema",
        "request_id": "x-request-id",
    },
    prefix="data-novo-",
    details=_details,
    retires_ids=True,
)
NOVO_WORKER = for_workers(NOVO)
