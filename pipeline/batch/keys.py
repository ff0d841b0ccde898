"""A row's stream id: a digest of the row, the endpoint and the request. Stores hold these: do not change it."""

from collections.abc import Callable
from typing import Any

import attrs

from ssepipe.operators.dialects import Dialect
from ssepipe.operators.values.info import StreamInfo, fingerprint
from ssepipe.operators.values.request import Request


@attrs.frozen(repr=False)
class Asked:
    """A request, as far as it decides the answer."""

    dialect: Dialect = attrs.field(eq=lambda dialect: dialect.name)
    url: str
    fingerprint: str | None
    content: Any = attrs.field(eq=False)  # the fingerprint or, for a client that gives none, the body

    @property
    def endpoint(self) -> str:
        return fingerprint(self.url)  # a URL may hold a key

    def stream_id(self, row_digest: str, occurrence: int) -> str:
        return fingerprint([fingerprint([row_digest, occurrence]), self.dialect.name, self.url, self.content])


class RowKey(str):
    """What a batch passes to `ask` as `key=`. The client's `open` completes it, once the request is known."""

    asked: Asked
    question: str
    id_labels: tuple[str, ...]
    stream_id: Callable[[Asked], str]

    @classmethod
    def of(cls, question: str, id_labels: tuple[str, ...], stream_id: Callable[[Asked], str]) -> "RowKey":
        key = cls("row")
        key.question, key.id_labels, key.stream_id = question, id_labels, stream_id
        return key

    def complete(self, request: Request, dialect: Dialect, info: StreamInfo | None) -> StreamInfo:
        # A service that is one to a host stays the same, whichever port its tunnel or test server has today.
        url = str(request.url.with_port(None) if dialect.single_host else request.url)
        content = info.fingerprint if info else request.json
        info = info or StreamInfo(fingerprint=fingerprint(request.json))
        self.asked = Asked(dialect, url, info.fingerprint, content)
        return attrs.evolve(
            info,
            stream_id=self.stream_id(self.asked),
            endpoint=self.asked.endpoint,
            question=info.question or self.question,
            id_labels=self.id_labels,
        )


class RunKey(str):
    """What a batch passes to `run` as `key=`: the stream id itself."""

    id_labels: tuple[str, ...]

    @classmethod
    def of(cls, stream_id: str, id_labels: tuple[str, ...]) -> "RunKey":
        key = cls(stream_id)
        key.id_labels = id_labels
        return key
