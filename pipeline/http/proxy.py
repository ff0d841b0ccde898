"""Picks a proxy from the environment. Not aiohttp's `trust_env`, which also sends credentials from ~/.netrc."""

import contextlib
import urllib.request
from collections.abc import Mapping
from ipaddress import ip_address, ip_network

from yarl import URL

from ssepipe.operators.values.errors import UsageError
from ssepipe.operators.values.request import Request


def proxy_for(url: URL, proxies: Mapping[str, str]) -> URL | None:
    """`proxies` is what `urllib.request.getproxies` returns."""
    scheme = url.scheme if url.scheme in proxies else "all"
    proxy = proxies.get(scheme)
    if not proxy or _is_exempt(url, proxies.get("no", "")):
        return None
    try:
        return Request("CONNECT", proxy if "://" in proxy else f"http://{proxy}").url
    except UsageError:  # its value is not shown, as it may hold a password
        raise UsageError(f"{scheme.upper()}_PROXY does not name an http:// or https:// proxy") from None


def _is_exempt(url: URL, no_proxy: str) -> bool:
    for entry in no_proxy.split(","):  # urllib knows names, but not address ranges
        with contextlib.suppress(ValueError):
            if ip_address(url.host or "") in ip_network(entry.strip(), strict=False):
                return True
    return bool(urllib.request.proxy_bypass(f"{url.host}:{url.port}"))
