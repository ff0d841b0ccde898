"""Bounds on what a service can make us hold or wait for."""

import attrs
from attrs.validators import ge


@attrs.frozen(kw_only=True)
class Limits:
    """Bounds on what a service can make us hold or wait for. Input past one raises `LimitExceeded`."""

    frame_size: int = attrs.field(default=64 * 2**20, validator=ge(1))
    """Bytes of one frame or JSON body."""
    json_depth: int = attrs.field(default=200, validator=ge(1))
    """Levels of nesting in one chunk."""
    json_values: int = attrs.field(default=4_000_000, validator=ge(1))
    """Values in one chunk. Parsed, each takes some 80 bytes, however few it came in."""
    held_markup: int = attrs.field(default=65_536, validator=ge(1))
    """Characters of one unfinished tag."""
    error_body: int = attrs.field(default=65_536, validator=ge(0))
    """Bytes that are read of a refusal's body. The rest is ignored."""
    decompression: int = attrs.field(default=200, validator=ge(1))
    """How many times a compressed body may inflate, on top of one largest frame."""
    retry_after: float = attrs.field(default=3600, validator=ge(0))
    """Seconds that `Retry-After` or `retry:` may ask for."""
    dedupe_window: int = attrs.field(default=10_000, validator=ge(0))
    """Events that are remembered, to recognise a repeat by its id and data."""
    redirects: int = attrs.field(default=10, validator=ge(0))
    """Redirects that are followed in a row."""


LIMITS = Limits()
