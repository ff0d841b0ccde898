"""What every client has: settings, and streams that close with it."""

import os
from collections.abc import Mapping
from ssl import SSLContext
from typing import Any, Self, TypedDict, Unpack
from weakref import WeakSet

import aiohttp
import attrs
from reactivex import Observable

from ssepipe.bridge.blocking import wait
from ssepipe.http.key_source import ApiKey, KeySource
from ssepipe.http.transport import IDLE_TIMEOUT, Transport
from ssepipe.operators.dialects import Dialect
from ssepipe.operators.values.errors import UsageError
from ssepipe.operators.values.info import StreamInfo, fingerprint
from ssepipe.operators.values.limits import LIMITS, Limits
from ssepipe.operators.values.request import Request
from ssepipe.operators.values.retry import RETRY, Retry
from ssepipe.stream.spec import Live, StreamSpec
from ssepipe.stream.stream import Stream


class ClientOptions(TypedDict, total=False):
    """What every client takes.

    Attributes:
        retry: How long to keep trying.
        idle_timeout: Seconds without a byte, keepalives included, after which a connection is given up.
        headers: Headers for every request.
        session: An aiohttp session to send them with. It is yours to close.
        ssl: The TLS settings, such as a private authority.
        limits: Bounds on what the service may send.
    """

    retry: Retry
    idle_timeout: float | None
    headers: Mapping[str, str]
    session: aiohttp.ClientSession | None
    ssl: SSLContext | None
    limits: Limits


class AskOptions(TypedDict, total=False):
    """What every method that opens a stream takes.

    Attributes:
        key: The stream's id in stores, so that a rerun finds the answer instead of asking again.
        again: Whether to ask anew if a store shows that this key's answer failed or is incomplete.
        labels: Your own columns for the `results` table.
        keep_chunks: Whether to keep the chunks, for late consumers and the `chunks` table.
        headers: Headers for each request of this stream. They replace the client's of the same name.
    """

    key: str
    again: bool
    labels: Mapping[str, Any]
    keep_chunks: bool
    headers: Mapping[str, str]


class Client:
    """Opens streams in any dialect. It holds no connections of its own, so `async with` is optional.

    Attributes:
        retry: When to reconnect, and when to give up.
        headers: The headers for every request.
        transport: What sends the requests.
    """

    def __init__(self, **options: Unpack[ClientOptions]) -> None:
        if unknown := options.keys() - ClientOptions.__annotations__.keys():
            raise TypeError(f"{type(self).__name__}() got an unexpected keyword argument {min(unknown)!r}")
        self.retry = options.get("retry") or RETRY
        self.headers = dict(options.get("headers") or {})
        self.transport = Transport(
            session=options.get("session"),
            idle_timeout=options.get("idle_timeout", IDLE_TIMEOUT),
            ssl=options.get("ssl"),
            limits=options.get("limits", LIMITS),
        )
        self._streams: WeakSet[Stream] = WeakSet()

    def open(
        self,
        request: Request,
        dialect: Dialect,
        info: StreamInfo | None = None,
        *,
        source: Observable[bytes] | None = None,
        **options: Unpack[AskOptions],
    ) -> Stream:
        """The stream that `request` opens. `source` replaces the plain way of sending it."""
        if unknown := options.keys() - AskOptions.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        info = info or StreamInfo(fingerprint=fingerprint(request.json))
        key = options.get("key")
        stream_id = info.stream_id if key is None else str(key)
        request = self.authorised(request, options.get("headers"))
        spec = StreamSpec(
            source=Live(
                source or self.transport.stream(request), self.retry, options.get("again", False), request.secrets()
            ),
            dialect=dialect,
            info=attrs.evolve(info, dialect=dialect.name, stream_id=stream_id, labels=options.get("labels", {})),
            limits=self.transport.limits,
        )
        stream = Stream(spec, keep_chunks=options.get("keep_chunks", False))
        self._streams.add(stream)
        return stream

    def authorised(self, request: Request, headers: Mapping[str, str] | None = None) -> Request:
        """`request` with this client's headers and `headers`. The transport adds a key that comes from a function."""
        given = [*self.headers.items(), *request.headers.items(), *(headers or {}).items()]
        return attrs.evolve(request, headers=dict({name.lower(): (name, value) for name, value in given}.values()))

    def _use_key(self, api_key: ApiKey, header: str, prefix: str = "") -> None:
        self.headers = {name: value for name, value in self.headers.items() if name.lower() != header.lower()}
        if isinstance(api_key, str):
            self.headers[header] = prefix + api_key.strip()
        elif callable(api_key):
            self.transport = attrs.evolve(self.transport, key=KeySource(api_key, header, prefix))
        else:
            raise UsageError(f"api_key= takes a string or a function, not a {type(api_key).__name__}")

    async def aclose(self) -> None:
        """Stop the streams that are still running."""
        for stream in list(self._streams):
            if stream.started:
                await stream.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        wait(self.aclose())


def key_setting(given: ApiKey | None, variable: str) -> ApiKey:
    return setting(given, "api_key", variable) if isinstance(given, str | None) else given


def setting(given: str | None, argument: str, variable: str) -> str:
    if value := str(given or os.environ.get(variable, "")).strip():
        return value
    raise UsageError(f"pass {argument}= or set the environment variable {variable}")
