"""Sends one request once, and says clearly whether a failure may have reached the service."""

import asyncio
from collections.abc import MutableMapping
from ssl import SSLContext
from typing import Any

import aiohttp
from yarl import URL

from ssepipe.http.idle_timer import IdleTimer
from ssepipe.http.keys import remove_keys
from ssepipe.operators.values import json_text
from ssepipe.operators.values.errors import Dropped, StreamError, Unreachable, UsageError
from ssepipe.operators.values.request import Request

_CONNECT_TIMEOUT = 20.0
_LONGEST_HEADER = 65_536  # aiohttp stops at 8 KB, which a cookie or a security policy can pass


class Attempt:
    """With `anonymous`, nothing goes along that could be a key, be it the request's or the session's."""

    def __init__(self, request: Request, idle_timeout: float | None, *, anonymous: bool) -> None:
        self._request, self._idle_timeout, self._anonymous = request, idle_timeout, anonymous
        self._outgoing: aiohttp.ClientRequest | None = None

    async def send(
        self, session: aiohttp.ClientSession, proxy: URL | None, ssl: SSLContext | None
    ) -> aiohttp.ClientResponse:
        request = self._request
        try:
            async with asyncio.timeout(None) as deadline:
                idle = IdleTimer(self._idle_timeout, lambda _: deadline.reschedule(0))
                return await session.request(
                    request.method,
                    request.url,
                    headers=_headers(request),
                    data=request.data if request.json is None else json_text.dump(request.json),
                    timeout=aiohttp.ClientTimeout(total=None, connect=_CONNECT_TIMEOUT),
                    allow_redirects=False,
                    raise_for_status=False,
                    auto_decompress=True,
                    max_line_size=_LONGEST_HEADER,
                    max_field_size=_LONGEST_HEADER,
                    proxy=proxy,
                    ssl=ssl or True,
                    # Naming any replaces the session's own, which it offers no public way to read.
                    middlewares=(*(session._middlewares or ()), self._guard),
                )
        except (aiohttp.ClientError, OSError, ValueError) as error:
            failure = self._explain(error, session)
        finally:
            idle.stop()
        raise failure  # out here it has no context: aiohttp's exceptions can show headers and the query

    async def _guard(self, outgoing: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> Any:
        """The last to see the request, with all that the session has added."""
        self._outgoing = outgoing
        if self._anonymous:
            remove_keys(outgoing.headers)
        if isinstance(outgoing.proxy_headers, MutableMapping):  # aiohttp adds the session's default headers
            remove_keys(outgoing.proxy_headers, but="proxy-authorization")
        try:
            return await send(outgoing)
        except aiohttp.ClientConnectorError:
            raise
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
            # After these two, aiohttp would quietly repeat a GET or PUT. Retrying is not its decision.
            raise aiohttp.ClientConnectionError from None

    def _explain(self, error: Exception, session: aiohttp.ClientSession) -> StreamError:
        place = f"{self._request.url.host}:{self._request.url.port}"
        if self._outgoing and self._outgoing.response:  # which is made as the request is written
            if isinstance(error, TimeoutError) and self._idle_timeout is not None:
                return Dropped(f"{place} sent no response for {self._idle_timeout:g} s (idle_timeout)")
            if isinstance(error, aiohttp.ClientResponseError):
                return Dropped(f"the response of {place} is not valid HTTP")
            return Dropped(f"the connection to {place} broke before a response came")
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            reason = getattr(error.certificate_error, "verify_message", "not valid")
            return _permanent(Unreachable(f"the certificate of {error.host}:{error.port} is not trusted: {reason}"))
        if isinstance(error, aiohttp.ClientHttpProxyError):
            refused = Unreachable(f"the proxy refused a tunnel to {place} with status {error.status}")
            return _permanent(refused) if error.status in (401, 403, 405, 407) else refused
        if isinstance(error, aiohttp.ClientConnectorError):
            reason = getattr(error.os_error, "reason", None) or type(error.os_error).__name__
            what = "the proxy " if isinstance(error, aiohttp.ClientProxyConnectionError) else ""
            return Unreachable(f"could not connect to {what}{error.host}:{error.port}: {reason}")
        if isinstance(error, ValueError):
            return UsageError(f"the request to {place} cannot be sent: check its URL, headers and credentials")
        if isinstance(error, TimeoutError):
            pooled = session.connector and session.connector.limit and not session.connector.force_close
            hint = " (or the session's pool had no connection free)" if pooled else ""
            return Unreachable(f"could not connect to {place} in time{hint}")
        return Unreachable(f"could not connect to {place}: {type(error).__name__}")


def _permanent(error: Unreachable) -> Unreachable:
    error.permanent = True
    return error


def _headers(request: Request) -> dict[str, str]:
    usual = {"Accept": request.accept, "Cache-Control": "no-cache"}
    if request.json is not None:
        usual["Content-Type"] = "application/json"
    given = {name.lower() for name in request.headers}
    return {**{name: value for name, value in usual.items() if name.lower() not in given}, **request.headers}
