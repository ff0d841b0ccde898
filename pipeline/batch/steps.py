"""What a batch's runner is given to do."""

from collections.abc import Generator, Mapping
from typing import Any

import attrs
import reactivex

from ssepipe.operators.answer.result import Result
from ssepipe.operators.values.errors import Failed
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.retry import RETRY
from ssepipe.stream.spec import Live, StreamSpec
from ssepipe.stream.stream import Stream


@attrs.frozen(repr=False)
class Step:
    """One stream to read."""

    stream: Stream
    order: tuple[int, ...]  # among the results; the first number is its row's place in the input
    is_extra: bool = False  # not one of the rows that the progress bar was told of
    is_placeholder: bool = False  # a later call asks it under another stream id, so stores must not keep this one
    was_forbidden: bool = False  # an earlier call drew a 403 for it


# Streams that are read one after another. The runner sends each one's result back.
Steps = Generator[Step, Result, None]


def unsent(info: StreamInfo, why: str, options: Mapping[str, Any]) -> Stream:
    """A stream that fails at once, so that its row is in the results and the sinks too."""
    spec = StreamSpec(source=Live(reactivex.throw(Failed(why)), RETRY), info=info)
    return Stream(spec, keep_chunks=options.get("keep_chunks", False))
