"""The response headers that `curl -i` puts on top of a capture."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping

import attrs

from ssepipe.capture.other_files import NO_FIELD
from ssepipe.operators.core.notices import Responded

_END = rb"(?:\r*\n|\r)"
_HEAD = re.compile(
    rb"\s*HTTP/[\d.]+ (?P<status>\d{3})[^\r\n]*+(?:%b|\Z)" % _END
    # A stream's own fields end the headers too, should the blank line have been lost.
    + rb"(?P<headers>(?:(?!(?:data|id|event|retry)?:)[^\r\n]++(?:%b|\Z))*+)%b?" % (_END, _END)
)

# The response before may have been cut inside a field's line. Then only a header that follows shows a status line.
_LATER_RESPONSE = re.compile(
    rb"(?:%b|^(?!data:)(?=.*\n%b[\w-]+:)).*(?P<response>HTTP/[\d.]+ 200)\b" % (NO_FIELD, NO_FIELD), re.MULTILINE
)
_LONGEST_HEAD = 16_384


@attrs.frozen
class Head:
    size: int = 0  # bytes before the body
    status: int = 200
    headers: Mapping[str, str] = attrs.field(factory=dict, repr=False)

    @property
    def accepted(self) -> bool:
        return self.status < 300 and self.status != 204


def read_head(opening: bytes) -> Head:
    """The last response's head. Those before it are a proxy's, a `100 Continue` or redirects."""
    head = Head(len(BOM_UTF8) if opening.startswith(BOM_UTF8) else 0)
    while found := _HEAD.match(opening, head.size):
        fields = (line.decode("latin-1").partition(":") for line in found["headers"].splitlines())
        head = Head(found.end(), int(found["status"]), {name.lower(): value.strip() for name, _, value in fields})
    return head


def between_responses(frames: bytes) -> Iterator[bytes | Responded]:
    """The frames, and a notice where `curl -i >>` added a reconnect, which may repeat them."""
    at = 0
    for found in _LATER_RESPONSE.finditer(frames) if b"HTTP/" in frames else ():
        response = frames[found.start("response") : found.end() + _LONGEST_HEAD]
        # The blank line ends a frame that had all its lines, so that it stays with its own response.
        yield from (frames[at : found.start()] + b"\n", Responded(read_head(response).headers))
        at = found.start("response")
    yield frames[at:]
