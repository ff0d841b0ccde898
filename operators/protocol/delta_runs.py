"""Most of a model's events differ from the one before only in their text. A run of them is translated as one."""

from collections.abc import Hashable, Iterator
from itertools import groupby
from typing import Any

from ssepipe.operators.chunks import Event, Origin
from ssepipe.operators.core.frame import Frame
from ssepipe.operators.protocol.translator import Translator

NO_DELTA = (None, "")


class JoiningTranslator(Translator):
    """A translator that can tell a plain delta from its bytes. Its dialect must have no cursors."""

    @staticmethod
    def read_delta(payload: bytes) -> tuple[Hashable, str]:
        """A key for all that matters in the event but its text, and the text. `NO_DELTA` for any other event."""
        raise NotImplementedError

    @staticmethod
    def delta_data(key: Any, text: str) -> Any:
        """The data of an event that has this key and this text."""
        raise NotImplementedError


def joining_translator(translator: object) -> type[JoiningTranslator] | None:
    return translator if isinstance(translator, type) and issubclass(translator, JoiningTranslator) else None


def joined_deltas(
    frames: list[Frame], translator: type[JoiningTranslator], origin: Origin
) -> Iterator[list[Frame] | Event]:
    """Frames to decode as usual, and one event in place of each run. A run's first frame stays as it is."""
    keys, texts = zip(*map(translator.read_delta, [frame.payload for frame in frames]), strict=True)
    taken = start = 0
    for key, run in groupby(keys):
        stop = start + len(list(run))
        if key is not None and stop - start > 1:
            yield frames[taken : start + 1]
            pieces, taken = texts[start + 1 : stop], stop
            event = Event(frames[start].event, translator.delta_data(key, "".join(pieces)), origin=origin)
            event.pieces = pieces
            yield event
        start = stop
    yield frames[taken:]
