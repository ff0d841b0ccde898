"""Chunks of any dialect to the bytes that the AI SDK's `useChat` reads."""

from reactivex import compose

from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks import Chunk, DataChunk, Error, Finish, MessageMetadata, Start
from ssepipe.operators.chunks.changes import refreshed
from ssepipe.operators.core.stage import Operator, Stage, lift
from ssepipe.operators.one_answer import one_answer
from ssepipe.operators.state.assembler import Assembler
from ssepipe.operators.translate import translate
from ssepipe.operators.ui.events import DONE, event
from ssepipe.operators.ui.mirror import RESET, Mirror
from ssepipe.operators.values.errors import StreamError, UsageError
from ssepipe.operators.values.json_text import Json
from ssepipe.operators.values.status import Status

_ENDINGS = {
    Status.INCOMPLETE: "the answer is incomplete",
    Status.FAILED: "the answer failed",
    Status.CANCELLED: "the answer was cancelled",
}


class _UiStream(Stage[Chunk, bytes]):
    def __init__(self, continues: str | None) -> None:
        self._continues = continues
        self._assembler = Assembler()
        self._mirror: Mirror | None = None
        self._reported: str | None = None  # by an `error` chunk
        self._metadata_keys: dict[str, None] = {}

    def feed(self, chunks: list[Chunk], out: list[bytes]) -> None:
        if not isinstance(chunks[0], Chunk):
            raise UsageError(f"to_ui_stream() needs chunks, not {type(chunks[0]).__name__}")
        sending: list[Json] = []
        try:
            for given in chunks:
                chunk = refreshed(given) if isinstance(given, DataChunk) else given
                self._assembler.feed([chunk])
                self._current_mirror(sending).see(chunk, sending)
                if isinstance(chunk, Start | Finish | MessageMetadata) and chunk.message_metadata is not None:
                    self._send_metadata(chunk.message_metadata, sending)
                elif isinstance(chunk, Error):
                    self._reported = chunk.error_text
        finally:
            out += map(event, sending)

    def _current_mirror(self, out: list[Json]) -> Mirror:
        reducer = self._assembler.fold.reducer
        if self._mirror and self._mirror.reducer is reducer:
            return self._mirror
        info = self._assembler.info
        if self._mirror is None:
            # The only id that is sent: for another, the client would show a second message.
            message_id = self._continues or reducer.id or info.stream_id
            out += [{"type": "start", "messageId": message_id}, {"type": "start-step"}]
        else:
            out.append(RESET)
            if self._metadata_keys:  # they cannot be removed, only overwritten
                self._send_metadata(dict.fromkeys(self._metadata_keys), out)
        self._mirror = Mirror(reducer, len(info.message["parts"]) if info.message and self._continues else 0)
        if info.message and info.message.get("metadata") is not None:
            self._send_metadata(info.message["metadata"], out)
        return self._mirror

    def _send_metadata(self, metadata: object, out: list[Json]) -> None:
        self._metadata_keys |= dict.fromkeys(metadata if isinstance(metadata, dict) else ())
        out.append({"type": "message-metadata", "messageMetadata": metadata})

    def end(self, error: Exception | None, out: list[bytes]) -> Exception | None:
        result, failure = self._assembler.conclude(error)
        sending: list[Json] = []
        if self._mirror or not failure:
            self._current_mirror(sending).finish(result, sending)
        if failure is None:
            sending.append({"type": "finish", "finishReason": result.finish_reason})
        else:
            sending.append({"type": "error", "errorText": self._public_text(result)})
        out += [*map(event, sending), DONE]
        return None if isinstance(error, StreamError) and not isinstance(error, UsageError) else error

    def _public_text(self, result: Result) -> str:
        """Only the service's own words, or else the status. Our messages name the server's hosts and files."""
        if self._reported and self._reported in (result.error or ""):  # unless a key in them was hidden
            return self._reported
        code = result.info.error_code
        return _ENDINGS[result.status] + (f" ({code})" if code else "")


def to_ui_stream(*, continues: str | None = None) -> Operator[Chunk, bytes]:
    """Write an answer as the AI SDK's UI message stream, one Server-Sent Event for each item.

    The stock client's final message has the `Result`'s text, sources and citations, and nothing that was withdrawn.
    An answer that is not whole ends with an `error` event, and is not raised.

    Args:
        continues: The id of an assistant message that the client holds, if this answer goes on with it.
    """
    return compose(translate(), one_answer(), lift(lambda: _UiStream(continues)))
