"""Redacts text that arrives in pieces, and maps offsets into it to offsets into the result."""

import io
from bisect import bisect_left
from operator import attrgetter
from typing import NamedTuple

from ssepipe.operators.answer.redaction.rule import Rule
from ssepipe.operators.values.errors import LimitExceeded

_LOOK_BEHIND = 256
_ALWAYS_RESCANNED = 256  # longer held text is scanned again only as it grows by an eighth, to stay linear


class _Edit(NamedTuple):
    start: int
    end: int
    new_start: int
    new_end: int


class GrowingRedaction:
    """The text is decided up to `settled`. What follows could still become part of a match."""

    def __init__(self, rule: Rule, limit: int) -> None:
        self.length = self.settled = 0
        self._rule, self._limit = rule, limit
        self._source, self._result = io.StringIO(newline=""), io.StringIO(newline="")
        self._result_length = 0
        self._edits: list[_Edit] = []
        self._scan_from = self._rescan_at = 0

    def add(self, text: str) -> None:
        """Append text. Raises `LimitExceeded` if too much of it is undecided."""
        self._source.seek(self.length)
        self.length += self._source.write(text)
        if self.length >= self._rescan_at:
            self._scan(final=False)

    def flush(self) -> None:
        """Decide the rest as if the text ended here. If more text completes a match after all, its rest is replaced."""
        if self.settled < self.length:
            self._scan(final=False)
            self._scan(final=True)

    def source(self, start: int, end: int) -> str:
        """A stretch of the text as it came."""
        self._source.seek(start)
        return self._source.read(end - start)

    def result(self, start: int, end: int) -> str:
        """A stretch of the redacted text."""
        self._result.seek(start)
        return self._result.read(end - start)

    def moved(self, offset: int, *, to_start: bool = False) -> int:
        """A settled offset in the redacted text. One inside a match goes to the replacement's end, or its start."""
        if not (count := bisect_left(self._edits, offset, key=attrgetter("start"))):
            return offset
        edit = self._edits[count - 1]
        if offset < edit.end:
            return edit.new_start if to_start else edit.new_end
        return edit.new_end + offset - edit.end

    def _scan(self, *, final: bool) -> None:
        base = max(self._scan_from - _LOOK_BEHIND, 0)
        text, start = self.source(base, self.length), self._scan_from - base
        undecided = len(text) if final else self._rule.undecided_from(text, start)
        for match in self._rule.pattern.finditer(text, start):
            # A pattern such as "(?s)BEGIN.*?END" could always go on, but its match will not.
            is_stale = len(text) - undecided > self._limit and match.start() == undecided and match.end() < len(text)
            if match.start() >= undecided and not is_stale:
                break
            if match[0] and base + match.end() > self.settled:
                self._keep(base + match.start())
                self._replace(base + match.end(), self._rule.replacement_for(match))
            if match.end() > undecided:
                undecided = self._rule.undecided_from(text, match.end())
        self._keep(base + undecided)
        if final:
            return
        self._scan_from, held = base + undecided, len(text) - undecided
        if held > self._limit:
            raise LimitExceeded(f"redact() would hold back more than {self._limit:,} characters (hold_back)")
        self._rescan_at = self.length + min(held // 8, self._limit - held) if held > _ALWAYS_RESCANNED else 0

    def _keep(self, end: int) -> None:
        if end > self.settled:
            self._write(self.source(self.settled, end))
            self.settled = end

    def _replace(self, end: int, new: str) -> None:
        self._edits.append(_Edit(self.settled, end, self._result_length, self._result_length + len(new)))
        self._write(new)
        self.settled = end

    def _write(self, text: str) -> None:
        self._result.seek(self._result_length)
        self._result_length += self._result.write(text)
