"""A first pass over a capture, which finds out what stream it holds."""

import hashlib
import itertools
import re
from codecs import BOM_UTF8
from collections import deque

import attrs

from ssepipe.capture.file import CaptureFile
from ssepipe.capture.frames import json_objects, whole_frames
from ssepipe.capture.head import Head, read_head
from ssepipe.capture.marks import last_opening, recorded_info
from ssepipe.capture.other_files import hides_a_frame, why_no_stream
from ssepipe.capture.recognition import recognise
from ssepipe.operators.values.errors import UsageError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.limits import Limits

_SAMPLE = 8  # reads, at each end of the file
_NUMBERED = re.compile(rb"^id: ?\d+$", re.MULTILINE)


@attrs.frozen
class Survey:
    head: Head
    info: StreamInfo
    recorded_at: int | None = None  # where the recorder's last stream opens, in the bytes of `whole_frames`


def _checked_head(file: CaptureFile) -> Head:
    """The file's headers, if what follows them is an event stream or a refusal."""
    opening = b"".join(itertools.islice(file.reads(), _SAMPLE))
    head = read_head(opening)
    body = opening[head.size :]
    if head.size <= len(BOM_UTF8) and not body.strip():
        raise UsageError(f"the capture {file.name} is empty")
    if head.accepted and (reason := why_no_stream(body)):
        raise UsageError(f"the capture {file.name} {reason}")
    return head


def survey(file: CaptureFile, limits: Limits) -> Survey:
    head = _checked_head(file)
    # Named by its frames, so that storing it twice stores it once, however it was saved.
    digest = hashlib.sha256(b"" if head.accepted else repr((head.status, head.headers)).encode())
    first: list[bytes] = []
    last: deque[bytes] = deque(maxlen=_SAMPLE)
    size, recorded, mixed = 0, None, False
    for frames in whole_frames(file.reads(head.size), limits):
        digest.update(frames)
        (first if len(first) < _SAMPLE else last).append(frames)
        if opening := last_opening(frames):
            recorded = size + opening[0], opening[1]
        mixed = mixed or hides_a_frame(frames)
        size += len(frames)
    if recorded:
        return Survey(head, recorded_info(recorded[1]), recorded[0])
    if mixed and head.accepted:
        advice = "such as curl's progress meter: remove it, or capture with `curl -sN`"
        raise UsageError(f"the capture {file.name} has other output in front of a 'data:', {advice}")
    sample = b"".join([*first, *last])
    dialect = recognise(head.headers, json_objects(sample), numbered=bool(_NUMBERED.search(sample)))
    return Survey(head, StreamInfo(stream_id=digest.hexdigest()[:32], dialect=dialect.name))
