"""Sends a request and streams its response, with none of aiohttp's defaults that would harm a long stream."""

import asyncio
import contextlib
import urllib.request
from collections.abc import Mapping
from functools import cached_property, partial
from ssl import SSLContext
from typing import Any

import aiohttp
import attrs
from yarl import URL

from ssepipe.http.body import Body
from ssepipe.http.refusal import read_refusal
from ssepipe.operators import json_text
from ssepipe.operators.errors import Dropped, Refused, StreamError, Unreachable
from ssepipe.operators.flow import Flow
from ssepipe.operators.limits import LIMITS, Limits
from ssepipe.operators.notices import Requesting, Responded
from ssepipe.operators.request import Request
from ssepipe.pipe import Pipe
from ssepipe.source import Emit, produced_by

IDLE_TIMEOUT = 120.0
_CONNECT_TIMEOUT = 20.0
_MOST_REDIRECTS = 10
_SAFE_ELSEWHERE = ("accept", "last-event-id", "user-agent")


@attrs.frozen(kw_only=True, slots=False)
class Transport:
    session: aiohttp.ClientSession | None = None
    idle_timeout: float | None = IDLE_TIMEOUT
    ssl: SSLContext | None = None
    limits: Limits = LIMITS

    def stream(self, request: Request) -> Pipe[bytes]:
        return produced_by(partial(self._exchange, request))

    async def _exchange(self, opening: Request, emit: Emit[bytes], flow: Flow) -> None:
        request = flow.steer(opening)
        flow.notify(Requesting())
        async with self._session() as session:
            response = await self._send(session, request)
            try:
                refusal = await self._refusal(request, response)
                flow.notify(Responded(response.headers, accepted=refusal is None))
                if refusal:
                    raise refusal
                await Body(response, emit, flow.gate, self.idle_timeout, self.limits).pump()
            finally:
                if response.connection and response.connection.transport:
                    response.connection.transport.abort()  # a TLS goodbye can take 30 s
                response.close()

    def _session(self) -> contextlib.AbstractAsyncContextManager[aiohttp.ClientSession]:
        if self.session:
            return contextlib.nullcontext(self.session)
        # A fresh connection each time: when a pooled one turns out to be dead, nobody can tell whether
        # the question was taken. It also leaves a client with nothing to close.
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(force_close=True),
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=(_no_hidden_retry,),
        )

    async def _send(self, session: aiohttp.ClientSession, request: Request) -> aiohttp.ClientResponse:
        opening = request
        for _ in range(_MOST_REDIRECTS):
            try:
                response = await self._send_once(session, request)
            except Unreachable as error:
                # A POST that was redirected to a GET may well have been taken.
                raise (error if request.method == opening.method else Dropped(error.cause)) from None
            if response.status not in (301, 302, 303, 307, 308) or "Location" not in response.headers:
                return response
            response.close()
            request = _redirected(request, response)
        raise Refused(f"the service redirected more than {_MOST_REDIRECTS} times", http_status=response.status)

    async def _send_once(self, session: aiohttp.ClientSession, request: Request) -> aiohttp.ClientResponse:
        headers = {"Accept": request.accept, "Cache-Control": "no-cache"}
        if request.json is not None:
            headers["Content-Type"] = "application/json"
        given = {name.lower() for name in request.headers}
        options: dict[str, Any] = {"ssl": self.ssl} if self.ssl else {}
        # Shorter than the wait for headers, so that a request that never left is known to be unsent.
        connecting = min(_CONNECT_TIMEOUT, (self.idle_timeout or IDLE_TIMEOUT) * 0.9)
        place = f"{request.url.host}:{request.url.port}"
        # aiohttp's exceptions can show headers and the query, so none of them is kept as a cause.
        try:
            async with asyncio.timeout(self.idle_timeout):
                return await session.request(
                    request.method,
                    request.url,
                    headers={
                        **{k: v for k, v in headers.items() if k.lower() not in given},
                        **request.headers,
                    },
                    data=request.data if request.json is None else json_text.dump(request.json),
                    timeout=aiohttp.ClientTimeout(total=None, connect=connecting),
                    allow_redirects=False,
                    raise_for_status=False,
                    proxy=self._proxy_for(request.url),
                    **options,
                )
        except aiohttp.ClientConnectorCertificateError as error:
            reason = getattr(error.certificate_error, "verify_message", "not valid")
            failure = StreamError(f"the certificate of {place} is not trusted: {reason}")
        except aiohttp.ClientHttpProxyError as error:
            failure = Unreachable(f"the proxy refused a tunnel to {place}", http_status=error.status)
        except aiohttp.ClientConnectorError as error:
            reason = type(error.os_error).__name__
            failure = Unreachable(f"could not connect to {error.host}:{error.port}: {reason}")
        except aiohttp.ConnectionTimeoutError:
            failure = Unreachable(f"could not connect to {place} in {connecting:g} s")
        except TimeoutError:
            failure = Dropped(f"{place} sent no response for {self.idle_timeout:g} s (idle_timeout)")
        except (aiohttp.ClientError, OSError, _Disconnected):
            failure = Dropped(f"the connection to {place} broke before a response came")
        raise failure

    async def _refusal(self, request: Request, response: aiohttp.ClientResponse) -> Refused | None:
        if response.status >= 300 or response.status == 204:
            return await read_refusal(response, self.limits)
        if response.content_type.lower() != request.accept:
            sent = response.headers.get("Content-Type", "no content type")[:100]
            return Refused(f"the service sent {sent} instead of {request.accept}", http_status=response.status)
        return None

    def _proxy_for(self, url: URL) -> str | None:
        # Not aiohttp's `trust_env`, which would also send credentials from ~/.netrc.
        proxy = self._proxies.get(url.scheme) or self._proxies.get("all")
        if not proxy or urllib.request.proxy_bypass(f"{url.host}:{url.port}"):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    @cached_property
    def _proxies(self) -> Mapping[str, str]:
        return urllib.request.getproxies()


class _Disconnected(Exception):
    pass


async def _no_hidden_retry(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> Any:
    """aiohttp quietly repeats a GET or PUT whose connection breaks. Retrying is not its decision."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
        raise _Disconnected from None


def _redirected(request: Request, response: aiohttp.ClientResponse) -> Request:
    try:
        target = request.get(request.url.join(URL(response.headers["Location"])))
    except ValueError:
        raise Refused("the service redirected to an address that is not HTTP", http_status=response.status) from None
    if response.status in (307, 308):
        target = attrs.evolve(request, url=target.url)
    if target.url.origin() == request.url.origin():
        return target
    if target.json is not None or target.data is not None:
        cause = f"the service redirected to another origin, {target.url.origin()}, which is not sent the question"
        raise Refused(cause, http_status=response.status)
    return attrs.evolve(target, headers={k: v for k, v in target.headers.items() if k.lower() in _SAFE_ELSEWHERE})


def from_http(
    url: str,
    *,
    method: str | None = None,
    headers: Mapping[str, str] | None = None,
    json: Any = None,
    data: bytes | str | None = None,
    session: aiohttp.ClientSession | None = None,
    idle_timeout: float | None = IDLE_TIMEOUT,
    ssl: SSLContext | None = None,
    limits: Limits = LIMITS,
) -> Pipe[bytes]:
    """The bytes of an event stream. Each subscription sends the request; disposing closes the socket.

    `method` defaults to POST if there is a body, else GET.
    """
    method = method or ("GET" if json is None and data is None else "POST")
    transport = Transport(session=session, idle_timeout=idle_timeout, ssl=ssl, limits=limits)
    return transport.stream(Request(method, url, dict(headers or {}), json, data))
