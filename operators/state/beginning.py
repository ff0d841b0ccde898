"""Tells an answer from its tail."""

from collections.abc import Sequence

from ssepipe.operators.chunks import Chunk, Finish, FinishStep, Start, StartStep
from ssepipe.operators.chunks.parts import TOOL_OUTCOMES, Role, part_of

_START, _DELTA, _END = Role.START, Role.DELTA, Role.END  # looking up an enum's member is slow


class Beginning:
    """Looks for signs that chunks are missing before those that it is shown.

    While `trusted`, it ignores them: the response to our own question begins at the beginning.
    """

    def __init__(self, openers: Sequence[str] = (), *, trusted: bool = False, continues_message: bool = False) -> None:
        self.trusted = trusted
        self.is_tail = False
        self.has_content = False
        self._openers = openers
        self._opened = not openers
        self._is_open: dict[tuple[str, str], bool] = {}  # for each part seen; ids are used again
        self._started = self._in_step = False
        self._continues_message = continues_message

    @property
    def shown(self) -> bool:
        return self._opened and not self.is_tail

    def see(self, chunk: Chunk) -> None:
        self._opened = self._opened or self.trusted or chunk.type in self._openers
        if found := part_of(chunk):
            role, part = found
            is_open = self._is_open.get(part)
            if is_open is None or (not is_open and role is _DELTA):
                self._expect(self._opened and (role is _START or (role is _END and part[0] == "tool")))
            self._is_open[part] = role is not _END
            self.has_content = True
        elif self.has_content:
            return
        elif isinstance(chunk, Start):
            self._started = True
        elif isinstance(chunk, StartStep):
            self._in_step = True
        elif isinstance(chunk, FinishStep):
            self._expect(self._in_step)
        elif isinstance(chunk, Finish):
            self._expect(self._started or self._in_step)
        elif isinstance(chunk, TOOL_OUTCOMES):  # after an approval, an answer goes on with the outcome
            self._expect(self._started or self._continues_message)

    def _expect(self, holds: bool) -> None:
        if not (holds or self.trusted):
            self.is_tail = True
