"""Chunks to a `Result`."""

from ssepipe.operators import dialects
from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks import Chunk
from ssepipe.operators.core.notices import Notice
from ssepipe.operators.core.stage import Operator, Stage, lift
from ssepipe.operators.dialects import Dialect
from ssepipe.operators.state.assembler import Assembler


class _Assembly(Stage[Chunk, Result]):
    def __init__(self, dialect: Dialect | None, check: bool) -> None:
        self._assembler, self._check = Assembler(dialect), check

    def feed(self, chunks: list[Chunk], out: list[Result]) -> None:
        self._assembler.tick()
        was_over = self._assembler.over  # by `[DONE]`, which overtakes chunks that a stock operator holds
        self._assembler.feed(chunks)
        self.finished = self._assembler.over and not was_over

    def hear(self, notice: Notice, out: list[Result]) -> None:
        self._assembler.hear(notice)

    def end(self, error: Exception | None, out: list[Result]) -> Exception | None:
        result, failure = self._assembler.conclude(error)
        if failure and self._check:
            return failure
        out.append(result)
        return None


def assemble(dialect: Dialect | str | None = None, *, check: bool = True) -> Operator[Chunk, Result]:
    """Emit one `Result` when the source stops.

    An answer that is not whole is a `StreamError` with the `Result` as its `partial`, unless `check=False`.
    """
    chosen = dialects.named(dialect)
    return lift(lambda: _Assembly(chosen, check))
