"""Captures as editors, shells and curl leave them."""

import gzip
import io
import os
import re
import threading
from codecs import BOM_UTF8

import pytest
from support.scripted import text_block, wire

import ssepipe
from ssepipe import operators
from ssepipe.testing import novo

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nX-Thread-Id: t1\r\nX-Vera-Request-Id: r1\r\n\r\n"
PLAIN_HEAD = b"HTTP/2 200 \r\ncontent-type: text/event-stream\r\n\r\n"


def without_done(content):
    return content.replace(b"data: [DONE]\n\n", b"")


FORMS = {
    "bom": lambda c: BOM_UTF8 + c,
    "crlf": lambda c: c.replace(b"\n", b"\r\n"),
    "cr": lambda c: c.replace(b"\n", b"\r"),
    "no blank line": lambda c: c[:-1],
    "no newline": lambda c: c.rstrip(),
    "no newline after the last chunk": lambda c: without_done(c).rstrip(),
    "spaces at the end": lambda c: without_done(c).rstrip() + b"\n  ",
    "blank lines on top": lambda c: b"\n\n" + c,
    "spaces after each line": lambda c: re.sub(rb"(?m)(?<=.)$", b"  ", c),
    "a title": lambda c: b"Capture of Monday\n\n" + c,
    "headers": lambda c: PLAIN_HEAD + c,
    "headers with LF": lambda c: PLAIN_HEAD.replace(b"\r", b"") + c,
    "headers converted twice": lambda c: (PLAIN_HEAD + c).replace(b"\n", b"\r\n"),
    "headers without their blank line": lambda c: PLAIN_HEAD[:-2] + c,
    "all at once": lambda c: BOM_UTF8 + PLAIN_HEAD + without_done(c).replace(b"\n", b"\r\n").rstrip(),
}


@pytest.mark.parametrize("dialect", ["vera", "novo", "novo-worker", "ai-sdk"])
@pytest.mark.parametrize("form", FORMS)
def test_gives_the_clean_result(clean, replayed, dialect, form):
    expected = replayed(clean[dialect], dialect=dialect)
    result = replayed(FORMS[form](clean[dialect]))
    assert expected.status == "completed" and expected.text
    assert (result, result.info.dialect) == (expected, dialect)


def test_the_stream_id_depends_on_the_frames_alone(clean, replayed):
    forms = ["bom", "crlf", "no newline", "headers"]
    assert len({replayed(FORMS[form](clean["vera"])).stream_id for form in forms}) == 1
    assert replayed(clean["vera"]).stream_id != replayed(clean["novo"]).stream_id


@pytest.mark.parametrize(
    "before",
    [
        b"",
        b"HTTP/1.1 100 Continue\r\n\r\n",
        b"HTTP/1.1 200 Connection established\r\n\r\n",
        b"HTTP/1.1 307 Temporary Redirect\r\nLocation: /b\r\nX-Thread-Id: old\r\n\r\nHTTP/1.1 100 Continue\r\n\r\n",
    ],
)
def test_ids_come_from_the_last_headers(clean, replayed, before):
    result = replayed(before + HEAD + clean["vera"])
    assert (result.status, result.thread_id, result.request_id) == ("completed", "t1", "r1")


@pytest.mark.parametrize("dialect", ["vera", "novo"])
def test_a_reconnect_that_was_appended_repeats_nothing(clean, replayed, dialect):
    whole = clean[dialect]
    cut = whole[: whole.index(b"\n\n", len(whole) // 2) + 2]
    refused = b'HTTP/1.1 500 Error\r\n\r\n{"code": "RESUME_UNAVAILABLE"}'
    assert replayed(PLAIN_HEAD + cut + refused + PLAIN_HEAD + whole) == replayed(whole)


@pytest.mark.parametrize("half", [b"id: 4", b"event: mess", b": keepal", b"id: 4\nda"])
def test_a_response_appended_to_half_a_frame_is_noticed(replayed, half):
    def response(run, *chunks, first_id):
        return b"HTTP/1.1 200 OK\r\nNovo-Run-Id: %s\r\n\r\n" % run + wire(*chunks, first_id=first_id)

    *head, rest = novo("run-meta"), *text_block("Always ", "crush it.", closed=False)
    cut, end = response(b"a", *head, first_id=0) + half, novo("terminal", status="completed")
    same, other = (replayed(cut + response(run, rest, end, first_id=4)) for run in (b"a", b"b"))
    assert (same.status, same.text, other.status, other.text) == (
        "completed",
        "Always crush it.",
        "incomplete",
        "Always ",
    )


def test_a_frame_that_lacks_only_its_blank_line_belongs_to_the_response_before(replayed):
    chunks = [{"type": "start"}, *text_block("Do not ", "take it."), {"type": "finish"}]
    result = replayed(PLAIN_HEAD + wire(*chunks[:3])[:-1] + PLAIN_HEAD + wire(*chunks))
    assert (result.status, result.text) == ("completed", "Do not take it.")


async def test_a_refusal_is_raised_as_one():
    head = b"HTTP/1.1 401 Unauthorized\r\nx-vera-request-id: r9\r\n\r\n"
    with pytest.raises(ssepipe.Refused, match="refused the key") as raised:
        await ssepipe.replay(io.BytesIO(head + b'{"code": "BAD_KEY", "message": "No."}')).result()
    error = raised.value
    assert (error.http_status, error.code, error.request_id, error.partial.status) == (401, "BAD_KEY", "r9", "failed")


@pytest.mark.parametrize("ending", [b"", b"\n"])
def test_a_file_cut_anywhere_is_incomplete(replayed, ending):
    opening = HEAD + b'data: {"type":"start"}\n\ndata: {"type":"text-start","id":"a"}\n\n'
    whole = opening + 'data: {"type":"text-delta","id":"a","delta":"≥ 5"}\n\ndata: {"type":"finish"}'.encode()
    assert {replayed(whole[:size] + ending).status for size in range(1, len(whole))} == {"incomplete"}
    assert replayed(whole[:-1] + ending).text == "≥ 5"
    assert replayed(whole + ending).status == "completed"


def test_a_broken_frame_before_the_end_is_still_an_error(replayed):
    result = replayed(b'data: {"type":\n\ndata: {"type":"finish"}')
    assert (result.status, result.error) == ("failed", "frame 1 is not valid JSON")


def test_an_endless_frame_meets_the_limit(replayed):
    result = replayed(b"data: " + b"x" * 200_000, limits=ssepipe.Limits(frame_size=1000))
    assert "frame_size" in result.error


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (lambda c: c.decode().encode("utf-16"), "UTF-16"),
        (lambda c: c.decode().encode("utf-16-le"), "UTF-16"),
        (lambda c: c.decode().encode("utf-16-be"), "UTF-16"),
        (lambda c: c.decode().encode("utf-32"), "UTF-32"),
        (gzip.compress, "compressed"),
        (lambda c: HEAD + gzip.compress(c), "compressed"),
        (lambda c: b'{"answer": "data: x"}', "is JSON"),
        (lambda c: PLAIN_HEAD + b"<!doctype html><p>Sign in", "web page"),
        (lambda c: b"SQLite format 3\0" + c, "database"),
        (lambda c: b"id,question\n1,Dose?\n", "no line starts with 'data:'"),
        (lambda c: c.replace(b'data: {"type":"text-d', b'\r 10 --:--:-- 0data: {"type":"text-d', 1), "progress meter"),
        (lambda c: b"", "empty"),
        (lambda c: BOM_UTF8 + b"\r\n", "empty"),
    ],
)
def test_another_kind_of_file_is_named(clean, replayed, save, cause):
    with pytest.raises(ssepipe.UsageError, match=rf"capture\.sse .*{cause}"):
        replayed(save(clean["vera"]))


@pytest.mark.parametrize(("name", "cause"), [("missing.sse", "No such file"), (".", "Is a directory")])
async def test_a_file_that_cannot_be_read(tmp_path, name, cause):
    with pytest.raises(ssepipe.UsageError, match=cause):
        await ssepipe.replay(tmp_path / name).result()


def test_a_named_pipe(clean, replayed, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[clean["novo"]], daemon=True).start()
    assert ssepipe.wait(ssepipe.replay(pipe).result()) == replayed(clean["novo"])


async def test_a_file_in_text_mode_is_refused():
    with pytest.raises(ssepipe.UsageError, match="binary mode"):
        await ssepipe.replay(io.StringIO("data: {}")).result()


def test_from_file_gives_frames_to_each_subscriber():
    frames = ssepipe.from_file(io.BytesIO(HEAD + b'data: one\n\ndata: {"two": 2}')).pipe(operators.frame())
    assert [frame.data for frame in frames] == [frame.data for frame in frames] == ["one", '{"two": 2}']
