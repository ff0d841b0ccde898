"""Tells why a file is no event stream, or more than one thing."""

import re

_SAVE_AS_UTF8 = "an event stream is UTF-8: save it as that, or capture it with `curl -o FILE`"
_NOT_TEXT = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff|[^\0]\0\0\0[^\0]\0\0\0": f"is UTF-32, and {_SAVE_AS_UTF8}",
    rb"\xff\xfe|\xfe\xff|\0?(?:[^\0]\0){3}": f"is UTF-16, and {_SAVE_AS_UTF8}",
    rb"\x1f\x8b|\x28\xb5\x2f\xfd|\xfd7zXZ|BZh\d|PK\x03\x04": "is compressed: unpack it, or use `curl --compressed`",
    rb"SQLite format 3|(?s:.{8})DUCK|PAR1": "is a database or table, not an event stream",
}
_OTHER_TEXT = {
    rb"\s*[{\[]": "is JSON, not an event stream",
    rb"\s*<": "is a web page or XML, not an event stream",
    rb"": "is not an event stream: no line starts with 'data:'",
}
_DATA_LINE = re.compile(rb"(?:\A|[\r\n])data:")
NO_FIELD = rb"^(?!(?:data|id|event|retry)?:)"  # the start of a line that a parser skips
_BEHIND_OTHER_OUTPUT = re.compile(NO_FIELD + rb'.*data: ?\{\s*"', re.MULTILINE)
_OPENINGS = (b":", b"data:", b"id:", b"event:", b"retry:", b"HTTP/1.1 200", b"HTTP/2 200")


def why_no_stream(body: bytes) -> str | None:
    """Finishes the sentence "the capture …", or None if `body` may begin an event stream, even a cut one."""
    if reason := _first_match(_NOT_TEXT, body):
        return reason
    if _DATA_LINE.search(body) or all(map(_may_be_field, body.splitlines())):
        return None
    return _first_match(_OTHER_TEXT, body)


def hides_a_frame(frames: bytes) -> bool:
    """Whether other output stands in front of a chunk. A parser would skip that line, and lose its words unnoticed."""
    suspect = frames.count(b"data:") > frames.count(b"\ndata:") + frames.startswith(b"data:")
    return suspect and bool(_BEHIND_OTHER_OUTPUT.search(frames))


def _may_be_field(line: bytes) -> bool:
    return any(line.startswith(opening) or opening.startswith(line) for opening in _OPENINGS)


def _first_match(reasons: dict[bytes, str], body: bytes) -> str | None:
    return next((reason for pattern, reason in reasons.items() if re.match(pattern, body)), None)
