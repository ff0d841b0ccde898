"""Bounds on what a service can make us hold or wait for."""

import attrs
from attrs.validators import ge


@attrs.frozen(kw_only=True)
class Limits:
    """Bounds on what a service can make us hold or wait for. Input past one raises `LimitExceeded`.

    Attributes:
        frame_size: Bytes of one frame or JSON body.
        json_depth: Levels of nesting in one chunk.
        json_values: Values in one chunk. Parsed, each takes some 80 bytes, however few it came in.
        held_markup: Characters of one unfinished tag.
        error_body: Bytes that are read of a refusal's body. The rest is ignored.
        decompression: How many times a compressed body may inflate, on top of one largest frame.
        retry_after: Seconds that `Retry-After` or `retry:` may ask for.
        dedupe_window: Events that are remembered, to recognise a repeat by its id and data.
        redirects: Redirects that are followed in a row.
    """

    frame_size: int = attrs.field(default=64 * 2**20, validator=ge(1))
    json_depth: int = attrs.field(default=200, validator=ge(1))
    json_values: int = attrs.field(default=4_000_000, validator=ge(1))
    held_markup: int = attrs.field(default=65_536, validator=ge(1))
    error_body: int = attrs.field(default=65_536, validator=ge(0))
    decompression: int = attrs.field(default=200, validator=ge(1))
    retry_after: float = attrs.field(default=3600, validator=ge(0))
    dedupe_window: int = attrs.field(default=10_000, validator=ge(0))
    redirects: int = attrs.field(default=10, validator=ge(0))


LIMITS = Limits()
