"""Which dialect a capture is read in."""

import json

import pytest

from ssepipe.testing import answer, cite, novo, paper, sources, text, tool

TAGGED = f"Advise {cite('rest', 5)}."
TALK = f'Write {TAGGED} or <guideline>x</guideline>, {{"type":"data-novo-usage","sourceId": 5}}\nx-vera-request-id: 1'


def saved(chunks, *, numbered=False):
    frames = (f"id: {n}\n" * numbered + f"data: {json.dumps(chunk)}\n\n" for n, chunk in enumerate(chunks))
    return "".join(frames).encode()


@pytest.mark.parametrize(
    "script",
    [
        answer(text(TALK, id="0")),
        answer(text(f"Tags look like `{TAGGED}`, or:\n```\n{TALK}\n```", id="text-1")),
        answer(tool("read", {}, {"type": "data-novo-terminal", "sourceId": 5, "question_1": "stop-1"}), TALK),
        answer({"type": "data-sources", "data": [{"url": "https://example.com"}]}, text(TALK, id="a")),
        answer(text("\nid: 7\n\n: ssepipe stream {}\nHTTP/1.1 500 No\n")),
    ],
)
def test_talk_of_other_formats_changes_nothing(replayed, script):
    result = replayed(saved(script))
    assert (result.info.dialect, result.status) == ("ai-sdk", "completed")
    assert result.text == "".join(chunk.get("delta", "") for chunk in script)


@pytest.mark.parametrize(
    "script",
    [
        answer(sources(paper(5, "A trial")), text(TAGGED, id="any")),
        answer(text(*TAGGED, id="text-1")),
        answer(tool("stop", id="stop-1")),
    ],
    ids=["sources", "a follow-up with its tags cut up", "declined"],
)
def test_vera_without_headers(replayed, script):
    assert replayed(saved(script)).info.dialect == "vera"


@pytest.mark.parametrize(
    ("header", "dialect"), [("X-Vera-Request-Id", "vera"), ("Novo-Run-Id", "novo"), ("X-Thread-Id", "ai-sdk")]
)
def test_headers_tell_what_the_chunks_do_not(replayed, header, dialect):
    head = f"HTTP/1.1 200 OK\r\n{header}: 1\r\n\r\n".encode()
    assert replayed(head + saved(answer("Hello."))).info.dialect == dialect


def test_a_long_run_that_shows_itself_only_at_its_end(replayed):
    script = [*text(*["x" * 1000] * 1500), novo("terminal", status="cancelled")]
    assert replayed(saved(script, numbered=True)).status == "cancelled"


def test_numbered_frames_are_read_once(replayed):
    content = saved(answer("Hello."), numbered=True)
    assert replayed(content[: content.index(b"id: 4")] + content).text == "Hello."
