"""What is fuzzed. Each target takes bytes, and raises if the input shows a fault."""

import asyncio
import io
import json
import re
import zlib
from functools import partial
from itertools import groupby
from random import Random

from e2e.fuzz.mutation import places, to_lines
from e2e.fuzz.samples import MODELS, samples
from support.offline import collect, cut

import ssepipe
from ssepipe import operators as op
from ssepipe.bridge.source import produced_by
from ssepipe.operators.core.notices import Responded
from ssepipe.operators.dialects.vera import json_body_as_events
from ssepipe.operators.protocol import registry
from ssepipe.sinks.tables import RESULT_TABLES, result_rows
from ssepipe.stream.spec import Recorded, StreamSpec
from ssepipe.testing import answer, paper, sources, text
from ssepipe.testing.transcript import text_blocks

_run = asyncio.new_event_loop().run_until_complete


def _pieces(sequence, data):
    random = Random(zlib.crc32(data))
    return cut(sequence, [random.randrange(2**16) for _ in range(random.randrange(12))])


def framing(data):
    """However the bytes are cut, the frames are those of a plain reading of the standard."""
    frames, error = collect(_pieces(data, data), op.frame())
    if error:
        raise error
    assert [(frame.event, frame.data, frame.last_event_id) for frame in frames] == list(_events(data))


def _events(data):
    event, lines, last_id = "", [], ""
    for line in re.split("\r\n|\r|\n", data.decode("utf-8", "replace").removeprefix("\ufeff"))[:-1]:
        name, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if not line:
            if lines:
                yield event or "message", "\n".join(lines), last_id
            event, lines = "", []
        elif name == "data":
            lines.append(value)
        elif name == "event":
            event = value
        elif name == "id" and "\0" not in value:
            last_id = value


def markup(data):
    """Text and citations do not depend on how the deltas are cut."""
    whole = data.decode("utf-8", "replace")
    known = sources(*(paper(number, "A trial") for number in range(3)))
    scripts = [answer(known, text(*deltas)) for deltas in ([whole], _pieces(whole, data))]
    one, other = (_run(_result(_stream("vera", to_lines(script)), watched=True)) for script in scripts)
    assert (one.status, one.text, one.citations) == (other.status, other.text, other.citations), "cutting matters"
    assert "<" in whole or one.text == whole, "text without markup was changed"


def capture(data):
    _run(_result(ssepipe.replay(io.BytesIO(data))))


def decoding(dialect, data):
    """The `Result` is the same whether or not someone watches the chunks, which takes another path."""
    one, other = (_run(_result(_stream(dialect, data), watched)) for watched in (False, True))
    assert (one.status, one.text, one.citations) == (other.status, other.text, other.citations), "watching matters"
    assert one.message.to_dict() == other.message.to_dict(), "watching changes the message"
    for table in RESULT_TABLES:
        json.dumps(result_rows(table, one), allow_nan=False, ensure_ascii=False).encode()


def model(dialect, data):
    decoding(dialect, data)
    _export(_run(_result(_stream(dialect, data))))


def json_body(data):
    _run(_result(_stream_of(op.dialects.VERA, _response(data, "application/json").pipe(json_body_as_events()))))


def exports(data):
    _export(_run(_result(_stream("vera", data))))


def _export(result):
    for export in (result.to_markdown, result.to_html, result.to_bibtex, result.to_csl_json):
        export().encode()


def _stream(name, lines):
    dialect = registry.named(name)
    ids = b"id: %d\n" if dialect.resumes == "cursor" else b": %d\n"
    wire = b"".join(ids % number + b"data: %s\n\n" % line for number, line in enumerate(lines.split(b"\n")))
    return _stream_of(dialect, _response(wire, "text/event-stream"))


def _response(body, content_type):
    async def respond(emit, context):
        context.notify(Responded({"content-type": content_type}))
        emit([body])

    return produced_by(respond)


def _stream_of(dialect, source):
    return ssepipe.Stream(
        StreamSpec(source=Recorded(source), dialect=dialect, info=ssepipe.StreamInfo(dialect=dialect.name))
    )


async def _result(stream, watched=False):
    if watched:
        stream.subscribe(on_error=lambda _: None)
    try:
        result = await stream.result()
    except ssepipe.StreamError as error:
        if str(error).startswith("the pipeline raised") and error.__cause__:  # a bug, wrapped
            raise error.__cause__ from None
        result = error.partial
    assert all(result.text[c.start : c.end] == c.claim for c in result.citations), "a claim is not where it says"
    result.text.encode()
    return result


def _script_seeds(name):
    """Short stretches of each script, which run fast and give each chunk more of the mutations."""
    for script in samples()[name]:
        marked = [chunk for n, chunk in enumerate(script) if chunk.get("type") != "text-delta" or n % 8 < 2]
        yield from (to_lines(marked[at : at + 8]) for at in range(0, len(marked), 4))


def _model_seeds(name):
    """Whole answers with few deltas, since a translator needs the events that open and end them."""
    for events in samples()[name]:
        runs = groupby(events, lambda event: (event.get("type"), [key for _, key in places(event)]))
        yield to_lines([next(run) for _, run in runs])


def _capture_seeds():
    for recorded in samples()["captures"]:
        blocks = recorded.split(b"\n\n")
        short = b"\n\n".join(blocks[:6] + blocks[-5:])
        foreign = re.sub(rb"(?m)^:.*\n", b"", short)
        yield from (short, foreign, b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n" + foreign)
    yield b'HTTP/2 429\r\ncontent-type: application/json\r\n\r\n{"code": "SLOW_DOWN"}'
    yield from _script_seeds("vera-json")


def _markup_seeds():
    blocks = (block for script in samples()["vera"] for block in text_blocks(script))
    return (line.encode() for block in blocks for line in block.splitlines())


_DIALECTS = ("ai-sdk", "vera", "novo", "novo-worker")
# For each name: the target, its seeds, and whether its input holds JSON.
TARGETS = {
    "framing": (framing, lambda: [b"\xef\xbb\xbfevent: a\r\nid: 1\rretry: 5\n: c\ndata\ndata: b\n\n"], False),
    "markup": (markup, _markup_seeds, False),
    "capture": (capture, _capture_seeds, True),
    **{name: (partial(decoding, name), partial(_script_seeds, name), True) for name in _DIALECTS},
    **{name: (partial(model, name), partial(_model_seeds, name), True) for name in MODELS},
    "vera-json": (json_body, partial(_script_seeds, "vera-json"), True),
    "exports": (exports, partial(_script_seeds, "vera"), True),
}
