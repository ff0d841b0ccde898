"""An id or cursor, the user's or the service's, never adds a path segment, a query or a header."""

from urllib.parse import unquote

import pytest
from support.raw_server import KEY, QUICK, RawServer, whole
from support.scripted import frame

import ssepipe
from ssepipe import operators as op

ODD = ["../other", "a/b", "a?b=c", "a#b", "%2e%2e", "a%2Fb", "a b", "a\\b", "//127.0.0.1", "@127.0.0.1", "é", "a;b"]
GONE = whole(b"", 404)


def segments(request):
    assert not set(request.target) & set("?#")
    return [unquote(segment) for segment in request.target.split("/")[1:]]


def once(reply):
    replies = [reply]
    return lambda _: replies.pop() if replies else GONE


@pytest.mark.parametrize("id", [*ODD, "a\r\nX-Extra: 1", "a\x00"])
async def test_the_users_ids(id):
    with RawServer(GONE) as server:
        novo, vera = ssepipe.Novo(KEY, server.url), ssepipe.Vera(KEY, server.url)
        chat, workflow = ssepipe.AiSdk(f"{server.url}/chat"), ssepipe.Workflow(f"{server.url}/chat")
        for stream in (novo.run(id), novo.worker(id, id), vera.attach(id), chat.attach(id), workflow.run(id)):
            await stream.result(check=False)
    assert list(map(segments, server.requests)) == [
        ["v1", "runs", id, "stream"],
        ["v1", "runs", id, "workers", id, "stream"],
        ["api", "chat", "v3", "threads", id, "stream"],
        *[["chat", id, "stream"]] * 2,
    ]


@pytest.mark.parametrize("id", ["", ".", ".."])
def test_ids_that_no_escape_protects_are_refused(id, sse_server):
    with pytest.raises(ssepipe.UsageError):
        ssepipe.Novo().run(id)


@pytest.mark.parametrize("id", [*ODD, ".."])
async def test_the_services_thread_id(id):
    with RawServer(once(whole(frame({"type": "start"}), x_thread_id=id))) as server:
        result = await ssepipe.Vera(KEY, server.url, retry=QUICK).ask("Dose?").result(check=False)
    assert result.status == "incomplete"
    resumed = [] if id == ".." else [["api", "chat", "v3", "threads", id, "stream"]]
    assert list(map(segments, server.requests[1:])) == resumed


@pytest.mark.parametrize("id", [*ODD, "a\tb", "9" * 5000, "a\x0bX-Extra: 1", "a\x85X-Extra: 1", "a\x7f"])
async def test_the_services_event_id(id):
    with RawServer(once(whole(f"id: {id}\ndata: 1\n\n".encode()))) as server:
        frames = ssepipe.from_http(server.url).pipe(op.frame(), op.reconnect_on_eof(retry=QUICK))
        with pytest.raises(ssepipe.Incomplete):
            await frames
    sendable = id.replace("\t", "").isprintable()
    assert [f"\r\nLast-Event-ID: {id}\r\n".encode() in request.raw for request in server.requests[1:]] == [
        True
    ] * sendable


@pytest.mark.parametrize("cursor", ["1\r\nX-Extra: 1", -1, 1.5, True])
def test_the_users_cursor_is_an_integer(cursor, sse_server):
    with pytest.raises(ssepipe.UsageError):
        ssepipe.Novo().run("run_1", after=cursor)


@pytest.mark.parametrize(
    "headers", [{"a": "1\r\nX-Extra: 1"}, {"a\r\nX-Extra": "1"}, {"X-Extra: 1; a": "1"}, {"": "1"}]
)
async def test_a_header_cannot_hold_another(headers):
    with RawServer(whole()) as server, pytest.raises(ssepipe.UsageError):
        await ssepipe.from_http(server.url, headers=headers)
    assert not server.requests
