"""`from_http` and `reconnect_on_eof` on an endpoint that is no agent."""

import gzip

import pytest
from support.scripted import Reply, serving

import ssepipe
from ssepipe import operators as op

STAGES = (op.frame(), op.reconnect_on_eof(retry=ssepipe.Retry(max_delay=0.01)), op.dedupe_by_cursor())


async def test_it_resumes_like_a_browser():
    replies = [
        Reply(b"id: a\ndata: 1\n\nid: b\ndata: lost", end="cut"),
        Reply(b"data: 2\n\nid: a\ndata: 1\n\nid: \xc3\xa9\n\n"),
        Reply(status=503),
        Reply(status=204),
    ]
    async with serving(lambda n, _: replies[n]) as (url, seen):
        frames = [(frame.data, frame.last_event_id) async for frame in ssepipe.from_http(url).pipe(*STAGES)]
    assert frames == [("1", "a"), ("2", "a")]
    assert [headers.get("last-event-id") for _, _, headers in seen] == [None, "a", "é", "é"]


async def test_a_post_without_ids_is_not_sent_again():
    async with serving(lambda n, _: Reply(b"data: 1\n\n", end=["clean", "cut"][n])) as (url, seen):
        source = ssepipe.from_http(url, json={"q": 1}, headers={"x-mine": "yes"}).pipe(*STAGES)
        assert [frame.data async for frame in source] == ["1"]
        with pytest.raises(ssepipe.Incomplete):
            await source
    assert [(method, headers["x-mine"]) for method, _, headers in seen] == [("POST", "yes")] * 2


async def test_any_legal_id_is_sent_back():
    replies = [Reply("id: a\u00a0b\u200dc\ndata: 1\n\n".encode()), Reply(status=204)]
    async with serving(lambda n, _: replies[n]) as (url, seen):
        await ssepipe.from_http(url).pipe(*STAGES)
    assert seen[1][2]["last-event-id"] == "a\u00a0b\u200dc"


async def test_a_bomb_of_small_frames_is_refused_long_before_one_large_frame_would_be():
    body, sizes = gzip.compress(b"data: 1\n\n" * 3_000_000), []
    async with serving(lambda *_: Reply(body, headers={"Content-Encoding": "gzip"})) as (url, _):
        with pytest.raises(ssepipe.LimitExceeded, match="decompression"):
            await ssepipe.from_http(url).do_action(lambda data: sizes.append(len(data)))
    assert sum(sizes) < 12_000_000
