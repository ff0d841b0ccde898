"""JavaScript servers can split an emoji across two deltas. This puts it into one."""

import attrs

from ssepipe.operators.chunks import (
    Chunk,
    ReasoningDelta,
    ReasoningEnd,
    ReasoningStart,
    ResetStep,
    Restarted,
    TextDelta,
    TextEnd,
    TextStart,
    Withdrawal,
)
from ssepipe.operators.core.stage import Operator, Stage, lift
from ssepipe.operators.values.json_text import whole_characters

_Key = tuple[type[TextDelta | ReasoningDelta], str]


class Mender(Stage[Chunk, Chunk]):
    def __init__(self) -> None:
        self._first_halves: dict[_Key, str] = {}

    def feed(self, chunks: list[Chunk], out: list[Chunk]) -> None:
        for chunk in chunks:
            if type(chunk) is TextDelta and chunk.delta.isascii() and not self._first_halves:
                pass
            elif isinstance(chunk, TextDelta | ReasoningDelta) and isinstance(chunk.delta, str):
                chunk = self._mend(chunk)
            elif isinstance(chunk, TextStart | TextEnd | ReasoningStart | ReasoningEnd):
                self._give_up((TextDelta if isinstance(chunk, TextStart | TextEnd) else ReasoningDelta, chunk.id), out)
            elif isinstance(chunk, Restarted):
                self._first_halves.clear()
            elif isinstance(chunk, ResetStep):
                self.end(None, out)
            elif isinstance(chunk, Withdrawal):
                for kind, part_id in chunk.superseded():
                    if kind in ("text", "reasoning"):
                        self._first_halves.pop((TextDelta if kind == "text" else ReasoningDelta, part_id), None)
            out.append(chunk)

    def end(self, error: Exception | None, out: list[Chunk]) -> Exception | None:
        for key in list(self._first_halves):
            self._give_up(key, out)
        return error

    def _mend(self, chunk: TextDelta | ReasoningDelta) -> Chunk:
        key = (type(chunk), chunk.id)
        text = self._first_halves.pop(key, "") + chunk.delta
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._first_halves[key] = text[:-1], text[-1]
        text = whole_characters(text)
        return chunk if text == chunk.delta else attrs.evolve(chunk, delta=text)

    def _give_up(self, key: _Key, out: list[Chunk]) -> None:
        if self._first_halves.pop(key, None):
            delta_class, part_id = key
            out.append(delta_class(part_id, "\ufffd"))


def mend_characters() -> Operator[Chunk, Chunk]:
    """Make every text and reasoning delta valid Unicode on its own."""
    return lift(Mender)
