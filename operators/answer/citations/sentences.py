"""Where sentences end, in clinical prose with its abbreviations."""

import re
from collections.abc import Iterator

LOOK_BACK = 2000  # characters; it bounds the cost of text that never ends a sentence
CONTEXT = 16  # the characters before a full stop that decide whether it ends a sentence
_MOST_ABBREVIATIONS = 16

_BREAK = re.compile(r"(?P<stop>[.!?])[\"'”’)\]*_]{0,8}\s|\n|[。！？][”’」』）]*")
# The greedy start makes each search find the last break first. A table's cell counts as a sentence.
_LAST_BREAK = re.compile(rf".*(?:{_BREAK.pattern}|\|)", re.DOTALL)
# Case matters: "CF", "MS" and "500 ms" do end sentences.
_NEVER_ENDS = re.compile(
    r"(?:\b(?:[Ee]\.g|[Ii]\.e|[Vv]s|[Cc]f|[Vv]iz|[Aa]pprox|[Ff]igs?|[Vv]it|VIT|[Hh]ep|St|Inj|Tabs?|Caps?|Syr|Susp"
    r"|(?:Drs?|Prof|Mr|Mrs|Ms)(?:\.? [A-Z])?|U\.S)|(?:^|\n)[ \t>#*]*\d{1,3})\Z"
)
# "S. aureus", "i.v. fluids", "et al. found", "max. 4 g": these end no sentence before a small letter or a digit.
_MAY_GO_ON = re.compile(
    r"\b(?:(?<!\d )[a-z]|al|etc|spp?|max|min|no|nos|tabs?|caps?|inj|incl|excl|ref|vol|pp|ca|esp|resp|conc|avg|wt"
    r"|staph|strep)\Z",
    re.IGNORECASE,
)
_GOES_ON_IN_LOWER_CASE = re.compile(r"(?<![a-z])(?:[a-z]|mg|mcg|kg|ml|hrs?|wks?|mos?|yrs?|tb?sp|oz|lbs?)\Z", re.I)
_NEXT_CHARACTER = re.compile(rf"[ \t]{{0,{CONTEXT}}}[*_\"“(]{{0,3}}(.?)", re.DOTALL)
_LEAD_IN = re.compile(r"\s*(?:(?:[-*+>]|#+|\d+[.)])\s+)*")


def sentence_ends(text: str, start: int = 0, *, growing: bool = False) -> Iterator[int]:
    """The offset after each sentence that ends beyond `start`. If `growing`, only those that no more text can undo."""
    for found in _BREAK.finditer(text, start):
        ends = _ends_sentence(text, found)
        if ends is None and growing:
            return
        if ends is not False:
            yield found.end()


def sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each sentence that has a word or number, without list markers and outer white space."""
    start = 0
    for end in [*sentence_ends(text), len(text)]:
        span, start = _trimmed(text, start, start + len(text[start:end].rstrip())), end
        if any(map(str.isalnum, text[span[0] : span[1]])):
            yield span


def last_sentence(text: str) -> tuple[int, int]:
    """The start and end of the last sentence in `text`, finished or not."""
    end = len(text.rstrip())
    before = end - 1
    for abbreviations in range(_MOST_ABBREVIATIONS + 1):
        if not (found := _LAST_BREAK.match(text, 0, max(before, 0))):
            break
        if abbreviations == _MOST_ABBREVIATIONS or _ends_sentence(text, found):
            return _trimmed(text, found.end(), end)
        before = found.start("stop")
    return _trimmed(text, 0, end)


def _trimmed(text: str, start: int, end: int) -> tuple[int, int]:
    lead_in = _LEAD_IN.match(text, start, end)
    return lead_in.end() if lead_in else start, end


def _ends_sentence(text: str, found: re.Match[str]) -> bool | None:
    """None if that depends on what comes after `text`."""
    stop, after = found.start("stop"), found.end()
    if text[after - 1] == "\n":
        return True
    if stop < 0:
        return after < len(text) or None  # a closing quotation mark may follow
    if text[stop] != ".":
        return True
    word_from = max(stop - CONTEXT, 0)
    if _NEVER_ENDS.search(text, word_from, stop):
        return False
    abbreviated = _MAY_GO_ON.search(text, word_from, stop)
    if not (abbreviated or _GOES_ON_IN_LOWER_CASE.search(text, word_from, stop)):
        return True
    following = _NEXT_CHARACTER.match(text, after)
    if not (following and following[1]):
        return None
    return not (following[1].islower() or (abbreviated and following[1].isdigit()))
