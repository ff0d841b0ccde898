"""Bounds on what a service can make us hold or wait for."""

import attrs
from attrs.validators import ge


@attrs.frozen(kw_only=True)
class Limits:
    frame_size: int = attrs.field(default=64 * 2**20, validator=ge(1))  # bytes
    json_depth: int = attrs.field(default=200, validator=ge(1))
    held_markup: int = attrs.field(default=65_536, validator=ge(1))  # characters of one unfinished tag
    error_body: int = attrs.field(default=65_536, validator=ge(0))  # bytes read of a refusal
    decompression: int = attrs.field(default=200, validator=ge(1))  # inflation factor, on top of one largest frame
    retry_after: float = attrs.field(default=3600, validator=ge(0))  # seconds, for `Retry-After` and `retry:`
    dedupe_window: int = attrs.field(default=10_000, validator=ge(0))  # opaque ids remembered
    redirects: int = attrs.field(default=10, validator=ge(0))  # followed in a row


LIMITS = Limits()
