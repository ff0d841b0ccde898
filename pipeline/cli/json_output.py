"""Results and chunks as JSON."""

from typing import Any

from ssepipe.operators.answer.as_json import result_json, to_json
from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks import Chunk, Withdrawal
from ssepipe.sinks import Batch, Sink


def result_line(result: Result) -> str:
    return result_json(result) + "\n"


class ChunkLines(Sink):
    name = "stdout"
    wants = "answer"
    linger = 0

    async def write(self, batch: Batch[Chunk]) -> None:
        print("".join(to_json(_chunk_fields(chunk)) + "\n" for chunk in batch), end="", flush=True)


def _chunk_fields(chunk: Chunk) -> dict[str, Any]:
    fields = chunk.raw
    if chunk.cursor is not None:
        fields["cursor"] = chunk.cursor
    if isinstance(chunk, Withdrawal):
        fields["withdrawal"] = True
    return fields
