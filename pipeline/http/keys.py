"""Keeps keys from going where they should not. Any header but a few known ones may hold one."""

from collections.abc import MutableMapping

import aiohttp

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
_SHORTEST = 8  # hiding shorter values would blank out ordinary words


def remove_keys(headers: MutableMapping[str, str], *, but: str = "") -> None:
    for name in {name.lower() for name in headers} - _HARMLESS - {but}:
        del headers[name]


def hide_keys(text: str, sent: aiohttp.RequestInfo) -> str:
    """`text`, which the service chose, without the keys that it may have echoed."""
    values = [value for name, value in sent.headers.items() if name.lower() not in _HARMLESS]
    for value in (*values, *sent.url.query.values()):
        if len(key := value.rpartition(" ")[2]) >= _SHORTEST:  # without a scheme such as "Bearer"
            text = text.replace(key, "[hidden]")
    return text
