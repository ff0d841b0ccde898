"""For protocols without an opening event: what a capture's bytes can tell about its beginning."""

import re

MISSING_BEGINNING = "missing-beginning"  # a finish reason
_GOES_ON = re.compile(r" \S|[,.;:!?)](?:\s|\Z)")


def is_mid_sentence(text: str) -> bool:
    """Whether `text` starts as a later token does, with a word's leading space or with punctuation."""
    return bool(_GOES_ON.match(text))
