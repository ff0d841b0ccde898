"""Completes the error of an answer that is not whole."""

from collections.abc import Sequence

from ssepipe.operators.answer.result import Result
from ssepipe.operators.values.errors import StreamError

_LONGEST_MESSAGE = 200
_QUOTE = 12  # characters in a row that make a quotation


def attach(error: StreamError, result: Result) -> Result:
    """Give an error everything that did arrive."""
    error.partial = result
    error.thread_id, error.message_id = result.thread_id, result.message_id
    error.protocol_version = result.protocol_version
    error.request_id = error.request_id or result.request_id
    return result


def as_stream_error(error: Exception, private: Sequence[str]) -> StreamError:
    """For an exception of the user's. Its message is repeated unless it quotes one of the `private` texts."""
    message = str(error)[:_LONGEST_MESSAGE]
    pieces = {message[at : at + _QUOTE] for at in range(len(message) - _QUOTE + 1)}
    pieces |= {*message.split("'")[1::2], *message.split('"')[1::2], message} - {""}
    shown = message and not any(piece in text for piece in pieces for text in private)
    wrapped = StreamError(f"the pipeline raised {type(error).__name__}" + (f": {message}" if shown else ""))
    wrapped.__cause__ = error
    return wrapped
