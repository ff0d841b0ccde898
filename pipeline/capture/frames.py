"""A capture's body as whole frames, however the file ends."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import reactivex
from reactivex.scheduler import ImmediateScheduler

from ssepipe.operators import Frame, frame
from ssepipe.operators.core.blocks import Blocks
from ssepipe.operators.core.frame import DONE
from ssepipe.operators.values import json_text
from ssepipe.operators.values.limits import Limits
from ssepipe.sinks.files.recorder import MARK

_PADDED_CURSOR = re.compile(rb"^(id: ?\d+) +$", re.MULTILINE)
_BARE_JSON = re.compile(rb"^(?:error: ?)?\{", re.MULTILINE)


def whole_frames(reads: Iterable[bytes], limits: Limits) -> Iterator[bytes]:
    """Runs of frames with LF line endings. Editors and shells trim a file's end, so a whole last frame counts."""
    blocks = Blocks()
    for data in reads:
        if frames := blocks.feed(data):
            yield _PADDED_CURSOR.sub(rb"\1", frames) if b" \n" in frames else frames
        if blocks.held_size > limits.frame_size + 1:
            yield blocks.held()  # for `frame` to refuse
            return
    last = blocks.held().rstrip() + b"\n\n"
    if _is_whole(last):
        yield last


def json_objects(frames: bytes) -> list[dict[str, Any]]:
    """The frames' data, where it is a JSON object."""
    return [fields for event in _parsed(frames) if (fields := json_object(event.payload)) is not None]


def json_object(text: bytes) -> dict[str, Any] | None:
    try:
        value = json_text.parse(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _is_whole(block: bytes) -> bool:
    # Only JSON and the sentinel show by themselves that nothing is missing.
    # Lines of whole events with no blank line between them are passed on too, for `decode` to refuse.
    texts = [event.payload for event in _parsed(block)]
    texts += [text.partition(b"\n")[0] for text in texts]
    if not texts and _BARE_JSON.search(block):  # no frame, but a dialect's `preprocess` may find an error in it
        return True
    if block.startswith(MARK):
        texts.append(block.removeprefix(MARK).partition(b" ")[2])
    return any(text == DONE or json_object(text) is not None for text in texts)


def _parsed(frames: bytes) -> list[Frame]:
    events: list[Frame] = []
    framed = reactivex.just(frames).pipe(frame(limits=Limits(frame_size=len(frames) + 1)))
    framed.subscribe(events.append, scheduler=ImmediateScheduler())
    return events
