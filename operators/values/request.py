"""An HTTP request as a value, so that dialects can describe one without sending it."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Self
from urllib.parse import quote

import attrs
from yarl import URL

from ssepipe.operators.values.errors import UsageError

EVENT_STREAM = "text/event-stream"
_NOT_IN_A_HEADER = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\ud800-\udfff]")
_MEDIA_TYPE = re.compile(r"(?:text|application)/.*")
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def _upper(method: str) -> str:
    return method.upper()


def _http_url(url: str | URL) -> URL:
    try:
        parsed = URL(url)
    except ValueError:
        parsed = URL()
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise UsageError("the URL must start with http:// or https:// and name a host")
    return parsed


def _plain_text(_: object, __: object, headers: Mapping[str, str]) -> None:
    for name, value in headers.items():
        if not HEADER_NAME.fullmatch(name):  # not quoted: it may be a whole line, with a key in it
            raise UsageError("a header's name is empty, or holds a space, a colon or another forbidden character")
        if not isinstance(value, str):
            raise UsageError(f"the value for the {name} header must be a string")
        if _NOT_IN_A_HEADER.search(value):
            raise UsageError(f"the value for the {name} header holds a line break or control character")


@attrs.frozen(repr=False)  # URL, headers and body can each hold a secret
class Request:
    """An HTTP request as a value. An invalid URL or header raises `UsageError`.

    Attributes:
        method: The HTTP method.
        url: An `http` or `https` address.
        headers: The headers to send.
        json: A body to send as JSON.
        data: A body to send as it is.
        accept: The media type to ask for.
    """

    method: str = attrs.field(converter=_upper)
    url: URL = attrs.field(converter=_http_url)
    headers: Mapping[str, str] = attrs.field(factory=dict, validator=_plain_text)
    json: Any = None
    data: bytes | str | None = None
    accept: str = EVENT_STREAM

    @property
    def repeatable(self) -> bool:
        """Whether sending it again asks nothing anew."""
        return self.method == "GET"

    def secrets(self) -> tuple[str, ...]:
        """Whatever may be a key or a question."""
        keys = [value.rpartition(" ")[2] for value in self.headers.values() if not _MEDIA_TYPE.fullmatch(value)]
        return (*keys, *self.url.query.values(), *_sentences_in(self.json))

    def get(self, url: str | URL) -> "Request":
        """A GET for an event stream at `url`, with the same headers."""
        return Request("GET", url, self.headers)

    def with_header(self, name: str, value: str) -> Self:
        """A copy with this header, in place of any of the same name."""
        others = {key: kept for key, kept in self.headers.items() if key.lower() != name.lower()}
        return attrs.evolve(self, headers={**others, name: value})


def _sentences_in(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _sentences_in(item)
    elif isinstance(value, str) and " " in value:
        yield value


def join_path(base: str | URL, *segments: str) -> URL:
    """Append path segments to `base`. Each stays one segment, whatever it holds."""
    if any(segment in ("", ".", "..") for segment in segments):
        raise UsageError("an id that goes into a URL cannot be empty, '.' or '..'")
    url = _http_url(base)
    escaped = [quote(segment, safe="", errors="surrogatepass") for segment in segments]
    return url.with_path("/".join([url.raw_path.rstrip("/"), *escaped]), encoded=True, keep_query=True)
