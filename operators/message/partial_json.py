"""Reads JSON that is still being written."""

from typing import Any

import jiter

ABSENT: Any = object()


def parse_partial(text: str) -> Any:
    """The value so far, with open strings and containers closed, or `ABSENT` if there is none."""
    try:
        return jiter.from_json(text.encode(), partial_mode="trailing-strings", allow_inf_nan=False)
    except ValueError:
        return ABSENT
