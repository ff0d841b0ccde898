"""Chunks to a `Result`."""

from reactivex import compose

from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks import Chunk, DataChunk
from ssepipe.operators.chunks.changes import refreshed
from ssepipe.operators.core.stage import Operator, Stage, lift
from ssepipe.operators.one_answer import one_answer
from ssepipe.operators.protocol import registry
from ssepipe.operators.protocol.dialect import Dialect
from ssepipe.operators.state.assembler import Assembler
from ssepipe.operators.translate import translate
from ssepipe.operators.values.errors import UsageError


class Assembly(Stage[Chunk, Result]):
    """The stage of `assemble`, for the chunks of one answer."""

    def __init__(self, dialect: Dialect | None, check: bool) -> None:
        self.assembler, self._check = Assembler(dialect), check

    def feed(self, chunks: list[Chunk], out: list[Result]) -> None:
        if not isinstance(chunks[0], Chunk):
            raise UsageError(f"assemble() needs chunks, not {type(chunks[0]).__name__}")
        self.assembler.feed([refreshed(chunk) if isinstance(chunk, DataChunk) else chunk for chunk in chunks])
        progress = self.assembler.origin.progress
        # Without a dedupe upstream, nothing else would stop at the end of the answer.
        self.finished = not progress.drops_repeats and progress.ending.over and self.assembler.has_the_end

    def end(self, error: Exception | None, out: list[Result]) -> Exception | None:
        result, failure = self.assembler.conclude(error)
        if failure and (self._check or isinstance(failure, UsageError)):
            return failure
        out.append(result)
        return None


def assemble(dialect: Dialect | str | None = None, *, check: bool = True) -> Operator[Chunk, Result]:
    """Emit one `Result` when the source stops. If several answers follow each other, it is the last one's.

    Args:
        dialect: For chunks that you made yourself. Those from `decode` bring their own.
        check: Whether an answer that is not whole is a `StreamError`, with the `Result` as its `partial`.
    """
    chosen = registry.named(dialect)
    return compose(translate(), one_answer(), lift(lambda: Assembly(chosen, check)))
