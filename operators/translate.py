"""Another protocol's events to chunks."""

from collections.abc import Iterable
from itertools import repeat

from reactivex import compose

from ssepipe.operators.answer.citations.keeper import CitationKeeper
from ssepipe.operators.chunks import Chunk, Event, ReasoningDelta, Restarted, TextDelta, ToolInputDelta
from ssepipe.operators.core.stage import Operator, Stage, lift
from ssepipe.operators.protocol.translator import DONE_EVENT, Translator
from ssepipe.operators.state.progress import Progress
from ssepipe.operators.values.errors import ProtocolError, UsageError


class Translation(Stage[Chunk, Chunk]):
    """Runs a new `Translator` for each answer, and gives its chunks the origin of their events."""

    _progress: Progress | None = None
    _translator: Translator

    def feed(self, items: list[Chunk], out: list[Chunk]) -> None:
        for item in items:
            if type(item) is not Event:
                self._progress = None if type(item) is Restarted else self._progress
                out.append(item)
                continue
            origin, first = item.origin, len(out)
            if origin is None or origin.progress is not self._progress:
                self._begin(item)
            self._count += len(item.pieces) or 1
            try:
                self._translator.done(out) if item.type == DONE_EVENT else self._translator.feed(item, out)
                if len(item.pieces) > 1 and len(out) > first and origin and not origin.progress.result_only():
                    out[-1:] = _split(out[-1], item.pieces)
            except (ProtocolError, LookupError, TypeError) as error:
                raise self._broken(item, error) from error
            finally:
                for chunk in out[first:]:
                    chunk.origin = origin

    def _begin(self, event: Event) -> None:
        if event.origin is None or event.origin.progress.dialect.translator is None:
            raise UsageError("translate() needs the events of a decode() whose dialect has a translator")
        self._progress, self._translator = event.origin.progress, event.origin.progress.dialect.translator()
        self._count = 0
        self._translator.start(self._progress.info)

    def _broken(self, event: Event, error: Exception) -> ProtocolError:
        cause = error.cause if isinstance(error, ProtocolError) else f"its translator raised {type(error).__name__}"
        return ProtocolError(f"event {self._count} ({event.type[:60]}) is broken: {cause}")


def _split(chunk: Chunk, pieces: tuple[str, ...]) -> Iterable[Chunk]:
    """The deltas that a run's events would have given one by one."""
    if isinstance(chunk, TextDelta | ReasoningDelta):
        return map(type(chunk), repeat(chunk.id), pieces)
    return map(ToolInputDelta, repeat(chunk.tool_call_id), pieces) if isinstance(chunk, ToolInputDelta) else [chunk]


def translate() -> Operator[Chunk, Chunk]:
    """Turn each `Event` into chunks, with its dialect's `Translator`. Anything else passes.

    If an operator upstream has changed a part's text, the citations on its `TextEnd` move to their words.
    Put it after `dedupe_by_cursor`. Clients, `assemble` and `into` include it.
    """
    return compose(lift(Translation), lift(CitationKeeper))
