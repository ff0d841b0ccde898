"""Completes the error of an answer that is not whole."""

from os.path import basename
from traceback import walk_tb

from ssepipe.operators.answer.result import Result
from ssepipe.operators.values.errors import StreamError

_LONGEST_MESSAGE = 200


def attach(error: StreamError, result: Result) -> Result:
    """Give an error everything that did arrive."""
    error.partial = result
    error.thread_id, error.message_id = result.thread_id, result.message_id
    error.protocol_version = result.protocol_version
    error.request_id = error.request_id or result.request_id
    return result


def as_stream_error(error: Exception) -> StreamError:
    """For an exception of the user's, which becomes its `__cause__`.

    A message that was put together when it was raised may quote the answer, so its place is named instead.
    """
    what, message = type(error).__name__, str(error)
    frame, line = next(reversed(list(walk_tb(error.__traceback__))), (None, 0))
    if frame is None or isinstance(error, ArithmeticError) or message in frame.f_code.co_consts:
        what += f": {message[:_LONGEST_MESSAGE]}" * bool(message)
    if frame:
        what += f", in {frame.f_code.co_name} at {basename(frame.f_code.co_filename)}:{line}"
    wrapped = StreamError(f"the pipeline raised {what}")
    wrapped.__cause__ = error
    return wrapped
