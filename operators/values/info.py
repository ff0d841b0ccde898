"""What is known about a stream apart from its chunks."""

import hashlib
import json
import uuid
from collections.abc import Mapping
from typing import Any, Self

import attrs
import cattrs

from ssepipe.operators.values.status import Status


@attrs.frozen(kw_only=True)
class Ids:
    """The service's names for a stream, as its response headers give them."""

    thread_id: str | None = None
    request_id: str | None = None
    run_id: str | None = None
    agent_id: str | None = None
    protocol_version: str | None = None
    task_id: str | None = None
    """The part of a run that the stream shows, such as one worker."""

    @classmethod
    def in_headers(cls, headers: Mapping[str, str], header_names: Mapping[str, str]) -> Self:
        """The ids in a response's headers, given a dialect's `id_headers`."""
        return cls(**{field: headers.get(name) for field, name in header_names.items()})

    def filled_from(self, other: "Ids") -> Self:
        """These ids, with those of `other` in the blanks."""
        names = [field.name for field in attrs.fields(Ids)]
        blanks = {name: value for name in names if (value := getattr(other, name)) and not getattr(self, name)}
        return attrs.evolve(self, **blanks) if blanks else self


@attrs.frozen(kw_only=True)
class StreamInfo:
    """With the chunk log, this is all it takes to resume a stream or to rebuild its `Result`."""

    stream_id: str = attrs.field(factory=lambda: uuid.uuid4().hex)
    dialect: str = ""
    question: str | None = attrs.field(default=None, repr=False)
    # A digest of the request: a key that is used again must come with the same question.
    fingerprint: str | None = None
    # The user's own columns, carried into the `results` table.
    labels: Mapping[str, Any] = attrs.field(factory=dict, repr=False)
    id_labels: tuple[str, ...] = ()
    """The labels that identify the stream to its user. `Archive` adds them to every table."""
    options: Mapping[str, Any] = attrs.field(factory=dict, repr=False)
    """The request's options, apart from its question and history."""
    endpoint: str | None = None
    """For a row of a batch, a digest of the address that was asked."""
    # For a delegated stream, the stream whose receipt already includes its cost.
    parent_id: str | None = None
    # The cursor that it was attached after. Such a stream lacks its beginning.
    after: int | None = None
    # Sources of the thread's earlier answers, as sent, and whether those are all of them.
    sources: tuple[dict[str, Any], ...] = attrs.field(default=(), repr=False)
    knows_all_sources: bool = True
    # The UI message that this stream continues.
    message: dict[str, Any] | None = attrs.field(default=None, repr=False)

    processed: bool = False
    """Whether its log holds the chunks that came out of a pipeline, rather than those that the service sent."""
    began: bool | None = None
    """Whether the log starts at the answer's beginning. None until that is known."""

    ids: Ids = Ids()
    # Whether the service took the request; None while that is unknown.
    taken: bool | None = None
    started_at: float | None = None  # seconds since the epoch
    reconnects: int = 0
    # How it last stopped; None while it runs, and after a crash.
    status: Status | None = None
    error: str | None = None
    error_code: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return attrs.asdict(self)

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        return cattrs.structure(fields, cls)


def fingerprint(request: object) -> str:
    """A digest of any JSON value."""
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()[:32]
