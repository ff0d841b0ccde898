"""Finds the sentence that a self-closing citation trails."""

import re
from itertools import count

LOOK_BACK = 2000  # characters; it bounds the cost of text that never ends a sentence
_MOST_ABBREVIATIONS = 16

# The greedy start makes each search find the last break first.
_LAST_BREAK = re.compile(r".*(?:(?P<stop>[.!?])[\"'”’)\]*_]*\s|[\n|。！？])", re.DOTALL)
_NEVER_ENDS = re.compile(r"\b(?:e\.g|i\.e|vs|cf|approx|dr|prof|fig|st)$", re.IGNORECASE)
# "S. aureus", "i.v. fluids", "et al. found": these end a sentence only before a capital.
_MAY_GO_ON = re.compile(r"\b(?:[a-z]|al|etc|spp?|max|min|no|tab|caps?|inj|incl|ref)$", re.IGNORECASE)
_LEAD_IN = re.compile(r"\s*(?:(?:[-*+>]|#+|\d+[.)])\s+)*")


def last_sentence(text: str) -> tuple[int, int]:
    """The start and end of the last sentence in `text`, finished or not."""
    end = len(text.rstrip())
    start, before = 0, end - 1
    for abbreviations in count():
        if not (found := _LAST_BREAK.match(text, 0, max(before, 0))):
            break
        if (
            abbreviations == _MOST_ABBREVIATIONS
            or not found["stop"]
            or _ends_sentence(text, found.start("stop"), found.end())
        ):
            start = found.end()
            break
        before = found.start("stop")
    lead_in = _LEAD_IN.match(text, start, end)
    return lead_in.end() if lead_in else start, end


def _ends_sentence(text: str, stop: int, after: int) -> bool:
    if text[stop] != "." or text[after - 1] == "\n":
        return True
    word_from = max(stop - 8, 0)
    if _NEVER_ENDS.search(text, word_from, stop):
        return False
    return not _MAY_GO_ON.search(text, word_from, stop) or text[after:].lstrip()[:1].isupper()
