"""With the default limits, endless or oversized input ends in a clear refusal, in a process that has little room."""

import itertools
import json
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
from support.raw_server import RawServer, head, whole
from support.scripted import frame, text_block, wire

from ssepipe.testing import paper, sources

MEGABYTE = 2**20
BEGINNING = wire(*text_block("Kept. ", closed=False))


def read_capped(client, reply, megabytes):
    with RawServer(reply) as server:
        command = [sys.executable, Path(__file__).with_name("capped.py"), client, server.url, str(megabytes)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), len(server.requests)


def sending(opening, repeated=b"", gzip=False):
    """A reply that goes on for as long as it is read."""

    def reply(exchange):
        packer = zlib.compressobj(wbits=31)
        exchange.send(head(x_thread_id="thread_1", Content_Encoding="gzip" if gzip else "identity"))
        for data in itertools.chain([BEGINNING + opening], itertools.repeat(repeated) if repeated else ()):
            exchange.send(packer.compress(data) + packer.flush(zlib.Z_SYNC_FLUSH) if gzip else data)
        exchange.wait_for_close()

    return reply


def delta(text):
    return frame({"type": "text-delta", "id": "text-1", "delta": text})


def nested(depth):
    return b'data: {"type": "data-x", "data": ' + b"[" * depth + b"]" * depth + b"}\n\n"


def empty_objects(count):
    return b'data: {"type": "data-x", "data": [' + b"{}," * count + b"{}]}\n\n"


CASES = {
    "endless line": ("frame_size", "novo", sending(b"data: ", b"a" * MEGABYTE), 100),
    "endless lines": ("frame_size", "novo", sending(b"", b"data: a\r\n" * 100_000), 100),
    "endless comment": ("frame_size", "vera", sending(b":", b"a" * MEGABYTE), 100),
    "compressed line": ("frame_size", "novo", sending(b"data: ", b"a" * MEGABYTE, gzip=True), 100),
    "deep": ("json_depth", "novo", sending(nested(201)), 30),
    "deeper than the stack": ("json_depth", "vera", sending(nested(MEGABYTE)), 30),
    "many values": ("json_values", "novo", sending(empty_objects(6_000_000)), 100),
    "compressed values": ("decompression", "novo", sending(empty_objects(20_000_000), gzip=True), 30),
    "endless tag": ("held_markup", "vera", sending(delta('<cite index="'), delta("1" * 50) * 100), 30),
    "bomb": ("decompression", "novo", sending(b"", (b":" * 1000 + b"\n\n") * 1000, gzip=True), 30),
    "bomb of blank lines": pytest.param(
        "decompression", "novo", sending(b"", b"\n" * MEGABYTE, gzip=True), 30, marks=pytest.mark.slow
    ),
    "retry field": ("retry_after", "novo", lambda _: head() + BEGINNING + b"retry: " + b"9" * 5000 + b"\n\n", 30),
}


@pytest.mark.parametrize(("limit", "client", "reply", "megabytes"), CASES.values(), ids=CASES)
def test_the_refusal_names_the_limit_and_keeps_the_text(limit, client, reply, megabytes):
    end, requests = read_capped(client, reply, megabytes)
    assert (end["error"], requests) == ("LimitExceeded", 1), end["message"]
    assert f"({limit})" in end["message"]
    assert end["text"].startswith("Kept.")


@pytest.mark.parametrize("wait", ["9" * 400, "Fri, 31 Dec 9999 23:59:59 GMT"], ids=["seconds", "date"])
def test_retry_after(wait):
    end, requests = read_capped("vera", whole(b"", 429, Retry_After=wait), 30)
    assert (end["error"], requests) == ("LimitExceeded", 1)
    assert "(retry_after)" in end["message"]


def test_redirects():
    end, requests = read_capped("novo", whole(b"", 307, Location="/again"), 30)
    assert (end["error"], requests) == ("LimitExceeded", 11)
    assert "(redirects)" in end["message"]


@pytest.mark.parametrize("coding", ["identity", "gzip"])
def test_error_body(coding):
    def reply(exchange):
        exchange.send(head(400, Content_Encoding=coding))
        data = b"[" * 16 * MEGABYTE
        data = zlib.compress(data, wbits=31) if coding == "gzip" else data
        while True:
            exchange.send(data)

    end, requests = read_capped("novo", reply, 30)
    assert (end["error"], end["detail"], requests) == ("Refused", 65_536, 1)


def test_dedupe_window_is_bounded_however_long_the_ids():
    def reply(exchange):
        exchange.send(head())
        for number in range(20_000):
            exchange.send(b"id: %s%d\ndata:\n\n" % (b"x" * 10_000, number))

    assert read_capped("sse", reply, 30) == ({"frames": 20_000}, 1)


@pytest.mark.parametrize("name", ["cite", "drug"])
def test_nested_tags_do_not_multiply_the_text(name):
    opening, closing = delta(f'<{name} index="1-1">' + "word " * 4), delta(f"</{name}>")
    body = BEGINNING + frame(sources(paper(1, "A trial"))) + opening * 5000 + closing * 5000 + frame({"type": "abort"})
    end, _ = read_capped("vera", whole(body), 30)
    assert (end["error"], end["text"]) == ("Cancelled", "Kept. " + "word " * 20_000)
