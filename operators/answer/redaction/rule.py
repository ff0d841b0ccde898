"""A pattern and its replacement, applied to whole strings and JSON values."""

import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate
from operator import itemgetter
from typing import Any

from ssepipe.operators.answer.citations.markup import split_at_tags
from ssepipe.operators.answer.citations.part import strip_tags
from ssepipe.operators.values.errors import UsageError

Replacement = str | Callable[[re.Match[str]], str]
_Edit = tuple[int, int, str]  # start, end and what to put there

# These hold no words, and changing one would change what a document cites.
_CITATION_TAG = re.compile(r"""(</?(?:cite|calculator|guideline|drug)(?: index=["'][\d ,.;-]*["'])? ?/?>)""")
_ESCAPE_CLASS_OR_DOLLAR = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\$", re.DOTALL)
_JSON_ESCAPE = re.compile(r'(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[0-9a-fA-F]{4}|\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])')
_READ_ON = r"\n?[\s\S](*FAIL)"


class Rule:
    """Raises `UsageError` for a pattern or a replacement that is not valid."""

    def __init__(self, pattern: str | re.Pattern[str], replacement: Replacement) -> None:
        import regex  # `re` cannot tell whether more text could make a match

        try:
            self.pattern = re.compile(pattern)
            self.pattern.sub(replacement, "")
            flags = sum(regex.RegexFlag[str(flag.name)] for flag in re.RegexFlag(self.pattern.flags))
            self._probe = regex.compile(_probe_for(self.pattern), flags)
        except (re.error, regex.error, TypeError, IndexError) as error:
            raise UsageError(f"redact() cannot use that pattern and replacement: {error}") from None
        self._replacement = replacement

    def replacement_for(self, match: re.Match[str]) -> str:
        """What to write in place of a match."""
        return match.expand(self._replacement) if isinstance(self._replacement, str) else self._replacement(match)

    def undecided_from(self, text: str, start: int) -> int:
        """The first offset from `start` where more text could begin a match, or change one."""
        found = self._probe.search(text, start, partial=True)
        return found.start() if found else len(text)

    def text(self, text: str) -> str:
        """Redact a string, also where its tags or JSON's escapes hide a match. Citation tags stay."""
        if "<" not in text and "\\" not in text:
            return self.pattern.sub(lambda match: match[0] and self.replacement_for(match), text)
        tokens = _CITATION_TAG.split(text)
        words = "".join(tokens[::2])
        edits = [*self._edits(words), *self._edits_behind_tags(text), *self._edits_behind_escapes(words)]
        # Each tag goes back where it stood, or after the replacement that covers that place.
        tags = [(at, at, tag) for at, tag in zip(accumulate(map(len, tokens[::2])), tokens[1::2], strict=False)]
        pieces: list[str] = []
        done = 0
        for start, end, new in sorted([*tags, *edits], key=lambda edit: (edit[0], edit[0] < edit[1])):
            if start >= done or start == end:
                pieces += words[done:start], new
            done = max(done, end)
        return "".join(pieces) + words[done:]

    def value(self, value: Any) -> Any:
        """Redact a JSON value: its strings, its keys, and its numbers, which become strings if they match."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            return [self.value(inner) for inner in value]
        if isinstance(value, dict):
            redacted: dict[Any, Any] = {}
            for key, inner in value.items():
                new = self.value(key)
                redacted[f"{new} {len(redacted) + 1}" if new in redacted else new] = self.value(inner)
            return redacted
        if type(value) in (int, float) and (new := self.text(str(value))) != str(value):
            return new
        return value

    def _edits(self, text: str) -> Iterator[_Edit]:
        return ((*match.span(), self.replacement_for(match)) for match in self.pattern.finditer(text) if match[0])

    def _edits_behind_escapes(self, text: str) -> Iterator[_Edit]:
        """For JSON inside a string, such as a tool's result or arguments that were cut short."""
        tokens = _JSON_ESCAPE.split(text)
        if len(tokens) == 1 or '"' not in text:
            return
        plain = [json.loads(f'"{token}"') if index % 2 else token for index, token in enumerate(tokens)]
        in_plain, in_text = (list(accumulate(map(len, pieces), initial=0)) for pieces in (plain, tokens))

        def moved(offset: int) -> int:
            index = bisect_right(in_plain, offset) - 1
            return in_text[index] + offset - in_plain[index]

        yield from ((moved(start), moved(end), new) for start, end, new in self._edits("".join(plain)))

    def _edits_behind_tags(self, marked: str) -> Iterator[_Edit]:
        """The edits to `marked` as a reader sees it, with offsets into `marked` without its citation tags."""
        plain = strip_tags(marked)
        if plain == marked or not (edits := list(self._edits(plain))):
            return
        # Stripping leaves the stretches between tags as they are, and in order.
        stretches = [(0, 0, 0)]  # each one's offset in `plain`, its offset to yield, and its length
        at = 0
        for index, token in enumerate(split_at_tags(marked)):
            is_text = index % 2 == 0 or not token.endswith(">")
            if token and is_text and (found := plain.find(token, stretches[-1][0] + stretches[-1][2])) >= 0:
                stretches.append((found, at, len(token)))
            at += len(_CITATION_TAG.sub("", token))

        def moved(offset: int, character: int) -> int:
            in_plain, in_marked, length = stretches[bisect_right(stretches, character, key=itemgetter(0)) - 1]
            return in_marked + min(offset - in_plain, length)

        spans = ((moved(start, start), moved(end, end - 1), new) for start, end, new in edits)
        yield from (span for span in spans if span[0] < span[1])


def _probe_for(pattern: re.Pattern[str]) -> str:
    """A pattern that never matches, so that a partial search finds the first attempt that reaches the text's end."""
    # An anchor reads nothing, so it would take the end of the text so far for the real one.
    body = _ESCAPE_CLASS_OR_DOLLAR.sub(
        lambda token: f"(?:{_READ_ON}|{token[0]})" if token[0] in ("$", r"\Z") else token[0], pattern.pattern
    )
    end_of_comment = "\n" if pattern.flags & re.VERBOSE else ""
    return f"(?:{body}{end_of_comment}){_READ_ON}"
