"""Keeps keys from going where they should not. Any header but a few known ones may hold one."""

from collections.abc import MutableMapping

import aiohttp

from ssepipe.operators.values.errors import hidden

_HARMLESS = frozenset(
    {
        "accept",
        "accept-encoding",
        "cache-control",
        "connection",
        "content-length",
        "content-type",
        "host",
        "last-event-id",
        "user-agent",
    }
)


def remove_keys(headers: MutableMapping[str, str], *, but: str = "") -> None:
    for name in {name.lower() for name in headers} - _HARMLESS - {but}:
        del headers[name]


def hide_keys(text: str, sent: aiohttp.RequestInfo) -> str:
    """`text`, which the service chose, without the keys that it may have echoed."""
    values = [value for name, value in sent.headers.items() if name.lower() not in _HARMLESS]
    # Without a scheme such as "Bearer".
    return hidden(text, (value.rpartition(" ")[2] for value in (*values, *sent.url.query.values())))
