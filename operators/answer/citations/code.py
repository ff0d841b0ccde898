"""Tells whether a place in growing Markdown is inside a code span or a fenced block."""

import re

LOOK_AHEAD = 1000  # characters within which a code span must close, counted from the tag in question

_FENCE = r"\n[ \t>]*+(?:(?:[-*+]|\d{1,9}[.)])[ \t]++)?(?P<fence>`{3,}+(?![^\n`]*`)|~{3,}+)(?P<info>[^\n]*)"
_NEW_BLOCK = r"\n(?=[ \t\r]*+(?:[\n|]|[-*+][ \t]|#{1,6}[ \t]|\d{1,9}[.)][ \t]|```|~~~))"
_TICKS = r"(?P<escape>\\*+)(?P<ticks>`++)"
_DELIMITER = re.compile(rf"{_FENCE}|{_NEW_BLOCK}|(?<!\\){_TICKS}")
_SPAN_END = re.compile(rf"{_NEW_BLOCK}|(?P<ticks>`++)")


class CodeTracker:
    """Is given the text up to each tag that needs an answer, so that text without such tags costs nothing."""

    def __init__(self) -> None:
        self._fence = ""
        self._on_fence_line = False
        self._open_runs: list[int] = []  # the lengths of this paragraph's runs of backticks that have no match yet
        self._line_start = "\n"  # the first line can be a fence too

    def advance(self, text: str) -> None:
        """Read the text that came since the last call."""
        if self._on_fence_line and "`" in text.partition("\n")[0]:  # it was a span, as in ```List<T>```
            self._fence, self._open_runs = "", [len(self._fence)]
        self._on_fence_line &= bool(self._fence) and "\n" not in text
        text = self._line_start + text
        for found in _DELIMITER.finditer(text):
            if self._fence:
                if (found["fence"] or "").startswith(self._fence) and not found["info"].strip():
                    self._fence = ""
            elif not found["ticks"]:
                self._fence, self._open_runs = found["fence"] or "", []
                self._on_fence_line = self._fence.startswith("`") and found.end() == len(text)
            elif (length := len(found["ticks"])) in self._open_runs:
                del self._open_runs[self._open_runs.index(length) :]
            elif length := length - len(found["escape"]) % 2:
                self._open_runs.append(length)
        self._line_start = "\n" if text.endswith("\n") else ""

    def in_code(self, text: str, at: int, *, final: bool) -> bool | None:
        """Whether the place is in code, if `text[at:]` follows it. None if that is unknown until more text comes."""
        if self._fence or not self._open_runs:
            return bool(self._fence)
        final = final or len(text) > at + LOOK_AHEAD
        for found in _SPAN_END.finditer(text, at, at + LOOK_AHEAD):
            if not found["ticks"]:
                return False
            if len(found["ticks"]) in self._open_runs and (final or found.end() < len(text)):
                return True
        return False if final else None
