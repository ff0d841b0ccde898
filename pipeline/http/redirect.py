"""Where a redirect leads, and what may go along."""

import aiohttp
import attrs
from yarl import URL

from ssepipe.operators.values.errors import Refused
from ssepipe.operators.values.request import Request


def redirected(request: Request, response: aiohttp.ClientResponse) -> Request | None:
    """The request to send next, or None if `response` is no redirect. Raises if it is not safe to follow."""
    status = response.status
    if status not in (301, 302, 303, 307, 308) or "Location" not in response.headers:
        return None
    try:
        location = URL(response.headers["Location"])
        target = request.get(request.url.join(location.with_user(None) if location.absolute else location))
    except ValueError:
        raise Refused("the service redirected to an address that is not HTTP", http_status=status) from None
    if status in (307, 308):
        target = attrs.evolve(request, url=target.url)
    if (request.url.scheme, target.url.scheme) == ("https", "http"):
        raise Refused("the service redirected from HTTPS to plain HTTP", http_status=status)
    if not same_origin(request.url, target.url) and (target.json is not None or target.data is not None):
        cause = f"the service redirected to another origin, {target.url.origin()}, which is not sent the question"
        raise Refused(cause, http_status=status)
    return target


def same_origin(one: URL, other: URL) -> bool:
    return (one.scheme, one.raw_host, one.port) == (other.scheme, other.raw_host, other.port)
