"""A first pass over a capture, which finds out what streams it holds."""

import hashlib
import itertools
import re
import sys
from codecs import BOM_UTF8
from collections import deque

import attrs

from ssepipe.capture.file import CaptureFile
from ssepipe.capture.frames import json_objects, whole_frames
from ssepipe.capture.head import Head, read_head
from ssepipe.capture.marks import openings, recorded_info
from ssepipe.capture.other_files import hides_a_frame, why_no_stream
from ssepipe.operators.protocol import registry
from ssepipe.operators.values.errors import UsageError
from ssepipe.operators.values.info import StreamInfo
from ssepipe.operators.values.limits import Limits

_SAMPLE = 8  # reads, at each end of the file
_ID = re.compile(rb"^id: ?(\S+)", re.MULTILINE)


@attrs.define
class Section:
    """One stream of a capture, and where it is in the bytes of `whole_frames`."""

    info: StreamInfo
    start: int = 0
    stop: int = sys.maxsize
    recorded: bool = False


def _checked_head(file: CaptureFile) -> Head:
    """The file's headers, if what follows them is an event stream or a refusal."""
    opening = b"".join(itertools.islice(file.reads(), _SAMPLE))
    head = read_head(opening)
    body = opening[head.size :]
    if head.size <= len(BOM_UTF8) and not body.strip() and body.count(b"\n") < 2:  # blank lines are keepalives
        raise UsageError(f"the capture {file.name} is empty")
    if head.accepted and (reason := why_no_stream(body)):
        raise UsageError(f"the capture {file.name} {reason}")
    return head


def survey(file: CaptureFile, limits: Limits) -> tuple[Head, dict[str, Section]]:
    """The file's headers, and its streams by id. Of one that was recorded several times, the last counts."""
    head = _checked_head(file)
    # Named by its frames, so that storing it twice stores it once, however it was saved.
    digest = hashlib.sha256(b"" if head.accepted else repr((head.status, head.headers)).encode())
    first: list[bytes] = []
    last: deque[bytes] = deque(maxlen=_SAMPLE)
    recorded: list[Section] = []
    size, mixed = 0, False
    for frames in whole_frames(file.reads(head.size), limits):
        digest.update(frames)
        (first if len(first) < _SAMPLE else last).append(frames)
        for at, text in openings(frames):
            if recorded:
                recorded[-1].stop = size + at
            recorded.append(Section(recorded_info(text), size + at, recorded=True))
        mixed = mixed or hides_a_frame(frames)
        size += len(frames)
    if recorded:
        latest = {section.info.stream_id: section for section in recorded}
        return head, dict(sorted(latest.items(), key=lambda item: item[1].start))
    if mixed and head.accepted:
        advice = "such as curl's progress meter: remove it, or capture with `curl -sN`"
        raise UsageError(f"the capture {file.name} has other output in front of a 'data:', {advice}")
    sample = b"".join([*first, *last])
    first_id = found[1] if (found := _ID.search(sample)) else None
    dialect = registry.recognise(head.headers, json_objects(sample), first_id) or registry.stock(with_ids=bool(found))
    info = StreamInfo(stream_id=digest.hexdigest()[:32], dialect=dialect.name)
    return head, {info.stream_id: Section(info)}
