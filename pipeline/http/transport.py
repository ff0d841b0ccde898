"""Sends a request and streams its response, with none of aiohttp's defaults that would harm a long stream."""

import contextlib
import logging
import urllib.request
from collections.abc import Mapping
from functools import cached_property, partial
from ssl import SSLContext
from typing import Any

import aiohttp
import attrs

from ssepipe.bridge.source import Emit, produced_by
from ssepipe.http.attempt import Attempt
from ssepipe.http.body import Body
from ssepipe.http.key_source import KeySource
from ssepipe.http.proxy import proxy_for
from ssepipe.http.redirect import redirected, same_origin
from ssepipe.http.refusal import refusal_in
from ssepipe.http.session import SharedSession
from ssepipe.operators.core.context import Context
from ssepipe.operators.core.notices import Requesting, Responded
from ssepipe.operators.values.errors import Dropped, LimitExceeded, Refused, Unreachable, UsageError
from ssepipe.operators.values.limits import LIMITS, Limits
from ssepipe.operators.values.request import Request
from ssepipe.stream.pipe import Pipe

IDLE_TIMEOUT = 120.0
_log = logging.getLogger("ssepipe")


@attrs.frozen(kw_only=True, slots=False)
class Transport:
    session: aiohttp.ClientSession | None = None
    idle_timeout: float | None = IDLE_TIMEOUT
    ssl: SSLContext | None = None
    limits: Limits = LIMITS
    key: KeySource | None = None

    def stream(self, request: Request) -> Pipe[bytes]:
        return Pipe(produced_by(partial(self._exchange, request)).connect)

    async def _exchange(self, opening: Request, emit: Emit[bytes], context: Context) -> None:
        request = context.connection.next_request(opening) if context.connection else opening
        async with self._session() as session:
            response = await self._open(session, request, context, resuming=request is not opening)
            try:
                context.notify(Responded(response.headers, asked=request is opening and not request.repeatable))
                await Body(response, emit, context.gate, self.idle_timeout, self.limits).pump()
            finally:
                _hang_up(response)

    def _session(self) -> contextlib.AbstractAsyncContextManager[aiohttp.ClientSession]:
        if self.session:
            if self.session.closed:
                raise UsageError("the session that was passed as session= is closed")
            return contextlib.nullcontext(self.session)
        return SharedSession()

    async def _open(
        self, session: aiohttp.ClientSession, opening: Request, context: Context, *, resuming: bool
    ) -> aiohttp.ClientResponse:
        """The response that carries the stream, at the end of any redirects."""
        key = self.key if self.key and self.key.applies_to(opening) else None
        request = await key.signed(opening, self.idle_timeout, resuming=resuming) if key else opening
        proxy = proxy_for(request.url, self._proxies)
        context.notify(Requesting(secrets := request.secrets()))
        anonymous, redirects = False, 0
        try:
            while redirects <= self.limits.redirects:
                attempt = Attempt(request, self.idle_timeout, anonymous=anonymous)
                response = await attempt.send(session, proxy, self.ssl)
                with contextlib.ExitStack() as unless_wanted:
                    unless_wanted.callback(_hang_up, response)
                    if target := redirected(request, response):
                        anonymous = anonymous or not same_origin(request.url, target.url)
                        request, proxy, redirects = target, proxy_for(target.url, self._proxies), redirects + 1
                    elif response.status == 401 and key and not anonymous:
                        unless_wanted.close()
                        _log.info("%s refused the key: fetching a new one", request.url.host)
                        request, key = await key.signed(request, self.idle_timeout, resuming=resuming), None
                        context.notify(Requesting((*secrets, *request.secrets())))
                    elif refusal := await refusal_in(response, request.accept, self.limits):
                        context.notify(Responded(response.headers, accepted=False))
                        if anonymous:
                            refusal.cause += ", after a redirect to another origin, which is not sent the key"
                        raise refusal
                    else:
                        unless_wanted.pop_all()
                        return response
        except (Refused, Unreachable) as error:
            if request.method == opening.method:
                raise
            # A POST that was redirected to a GET may well have been taken, so it must not look refused.
            raise Dropped(f"the request was redirected, and then {error}") from None
        cause = f"the service redirected more than {self.limits.redirects} times (redirects)"
        raise LimitExceeded(cause, http_status=response.status)

    @cached_property
    def _proxies(self) -> Mapping[str, str]:
        return urllib.request.getproxies()


def _hang_up(response: aiohttp.ClientResponse) -> None:
    if response.connection and response.connection.transport:
        response.connection.transport.abort()  # a TLS goodbye can take 30 s
    response.close()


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
