"""What is known about a stream apart from its chunks."""

import hashlib
import json
import uuid
from collections.abc import Mapping
from typing import Any, Self

import attr
import attrs
import cattrs

from ssepipe.operators.values.status import Status


@attrs.frozen(kw_only=True)
class Ids:
    """The service's names for a stream, as its response headers give them.

    Attributes:
        task_id: The part of a run that the stream shows, such as one worker.
        thread_id: The conversation.
        request_id: The request that opened the stream.
        run_id: The run, by which the stream can be attached to again.
        agent_id: The agent that the run executes.
        protocol_version: The version of the protocol that the response declared.
    """

    thread_id: str | None = None
    request_id: str | None = None
    run_id: str | None = None
    agent_id: str | None = None
    protocol_version: str | None = None
    task_id: str | None = None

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
    """With the chunk log, this is all it takes to resume a stream or to rebuild its `Result`.

    Attributes:
        id_labels: The labels that identify the stream to its user. `Archive` adds them to every table.
        options: The request's options, apart from its question and history.
        endpoint: For a row of a batch, a digest of the address that was asked.
        processed: Whether its log holds the chunks that came out of a pipeline, rather than those that the service
            sent.
        began: Whether the log starts at the answer's beginning. None until that is known.
        stream_id: The key under which sinks store the stream.
        dialect: The name of its dialect.
        question: The question, if this client asked it.
        fingerprint: A digest of the request. A key that is used again must come with the same one.
        labels: Your own columns for the `results` table.
        parent_id: For a worker's stream, the stream whose receipt includes its cost.
        after: The cursor that it was attached after. Such a stream lacks its beginning.
        sources: The sources of the thread's earlier answers, as sent.
        knows_all_sources: Whether `sources` has all of those.
        message: The UI message that this stream continues.
        ids: The service's ids.
        taken: Whether the service accepted the request. None while that is unknown.
        started_at: When the stream was started, in seconds since the epoch.
        reconnects: How many times it tried to connect again.
        status: How it last stopped. None while it runs, and after a crash.
        error: Why it is not whole.
        error_code: The code of that error. It is "stopped" if your own program stopped the stream.
    """

    stream_id: str = attrs.field(factory=lambda: uuid.uuid4().hex)
    dialect: str = ""
    question: str | None = attrs.field(default=None, repr=False)
    fingerprint: str | None = None
    labels: Mapping[str, Any] = attrs.field(factory=dict, repr=False)
    id_labels: tuple[str, ...] = ()
    options: Mapping[str, Any] = attrs.field(factory=dict, repr=False)
    endpoint: str | None = None
    parent_id: str | None = None
    after: int | None = None
    sources: tuple[dict[str, Any], ...] = attrs.field(default=(), repr=False)
    knows_all_sources: bool = True
    message: dict[str, Any] | None = attrs.field(default=None, repr=False)

    processed: bool = False
    began: bool | None = None

    ids: Ids = Ids()
    taken: bool | None = None
    started_at: float | None = None
    reconnects: int = 0
    status: Status | None = None
    error: str | None = None
    error_code: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """Its fields as JSON values."""
        return attr.asdict(self)  # unlike `attrs.asdict`, it makes lists of tuples, named ones too

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`."""
        return cattrs.structure(fields, cls)


def fingerprint(request: object) -> str:
    """A digest of any JSON value."""
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()[:32]
