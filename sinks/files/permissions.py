"""Files that only their owner can read: questions and answers may be patient data."""

import os
from pathlib import Path


def owner_only(path: str, flags: int) -> int:
    """An `opener` for `open`."""
    return os.open(path, flags, 0o600)


def make_folder(folder: Path) -> None:
    """With its missing parents, which `mkdir` itself would open to everyone."""
    if not folder.exists():
        make_folder(folder.parent)
        folder.mkdir(0o700, exist_ok=True)
