"""Bounds on what a service can make us hold or wait for."""

import attrs


@attrs.frozen(kw_only=True)
class Limits:
    frame_size: int = 64 * 2**20  # bytes
    json_depth: int = 200
    held_markup: int = 65_536  # characters of one unfinished tag
    error_body: int = 65_536  # bytes read of a refusal
    decompression: int = 200  # inflation factor, allowed on top of one largest frame
    retry_after: float = 3600  # seconds, for `Retry-After` and `retry:`
    dedupe_window: int = 10_000  # opaque ids remembered


LIMITS = Limits()
