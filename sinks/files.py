"""Files that only their owner can read: questions and answers may be patient data."""

import os


def owner_only(path: str, flags: int) -> int:
    """An `opener` for `open`."""
    return os.open(path, flags, 0o600)
