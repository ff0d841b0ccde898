import asyncio
import contextlib

import pytest
from support.nginx import Nginx

import ssepipe
from ssepipe.operators.core.notices import Responded
from ssepipe.testing import Cut, Eof, Quiet, Reset, Server, Stall

STREAMING = "proxy_http_version 1.1; proxy_buffering off;"
GZIP = "gzip on; gzip_types text/event-stream; gzip_min_length 0;"
RETRY = ssepipe.Retry(max_delay=0.05)


@pytest.fixture
async def server():
    async with Server() as running:
        yield running


@pytest.fixture
def nginx(server, authority, tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda settings, tls=False: stack.enter_context(Nginx(tmp_path, server.url, authority, settings, tls))


def streams(server, url, **options):
    options["retry"] = RETRY
    yield ssepipe.Vera(server.api_key, url, **options).ask("Dose?")
    yield ssepipe.Novo(server.api_key, url, **options).run("run_sample")
    yield ssepipe.AiSdk(f"{url}/api/chat", **options).ask("Hello")


def assert_whole(server, result):
    meant = server.transcript(result.info.ids.run_id or result.message_id)
    assert (result.status, result.text) == ("completed", meant.text)
    assert [(c.claim, [source.source_id for source in c.sources]) for c in result.citations] == meant.citations


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
@pytest.mark.parametrize("gzip", ["", GZIP], ids=["identity", "gzip"])
@pytest.mark.parametrize(
    "settings",
    ["", "proxy_http_version 1.1;", STREAMING, f"{STREAMING} chunked_transfer_encoding off;"],
    ids=["defaults", "buffered", "streaming", "unchunked"],
)
async def test_cuts_behind_nginx(server, nginx, trust, settings, gzip, tls):
    for stream in streams(server, nginx(settings + gzip, tls).url, ssl=trust):
        server.faults = [Cut(0.9), Reset(0.5), Eof(0.95)]
        notices = []
        stream.notices.subscribe(notices.append)
        assert_whole(server, await stream.result())
        codings = {n.headers.get("Content-Encoding") for n in notices if isinstance(n, Responded)}
        assert codings == {"gzip" if gzip else None}
    assert len(server.answers) == 2


@pytest.mark.parametrize("gzip", ["", GZIP], ids=["identity", "gzip"])
async def test_chunks_arrive_live_with_buffering_off(server, nginx, gzip):
    server.faults = [Stall(frames=2)]
    chunks = aiter(ssepipe.Novo(server.api_key, nginx(STREAMING + gzip).url).run("run_sample"))
    assert [(await anext(chunks)).cursor for _ in range(2)]
    assert (len(server.requests), server.open_streams) == (1, 1)
    await chunks.aclose()
    await server.until_idle()


@pytest.mark.parametrize("settings", ["", STREAMING], ids=["defaults", "streaming"])
async def test_a_short_read_timeout_is_a_cut(server, nginx, settings):
    for stream in streams(server, nginx(f"{settings} proxy_read_timeout 150ms;").url):
        server.faults = [Stall(0.6)]
        result = await stream.result()
        assert_whole(server, result)
        assert result.info.reconnects >= 1


async def test_keepalives_outlast_the_read_timeout(server, nginx):
    server.faults = [Quiet(seconds=1, every=0.02)]
    url = nginx(f"{STREAMING} proxy_read_timeout 500ms;").url
    result = await ssepipe.Novo(server.api_key, url, idle_timeout=0.5).run("run_sample").result()
    assert result.info.reconnects == 0


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
async def test_a_reload_in_mid_stream(server, nginx, trust, tls):
    front = nginx(STREAMING, tls)
    server.faults = [Quiet(0.5)] * 3
    running = list(streams(server, front.url, ssl=trust))
    results = asyncio.gather(*(stream.result() for stream in running))
    while not all(stream.info.taken for stream in running):
        await asyncio.sleep(0.005)
    front.reload()
    for result in await results:
        assert_whole(server, result)
        assert result.info.reconnects >= 1
    assert len(server.answers) == 2


async def test_a_server_that_restarts_behind_nginx(server, nginx):
    server.faults = [Quiet(0.5)]
    retry = ssepipe.Retry(attempts=100, max_delay=0.05)
    stream = ssepipe.Novo(server.api_key, nginx(STREAMING).url, retry=retry).run("run_sample")
    bad_gateway = asyncio.Event()
    stream.notices.subscribe(lambda n: "502" in str(getattr(n, "cause", "")) and bad_gateway.set())
    result = asyncio.ensure_future(stream.result())
    while not stream.snapshot().text:
        await asyncio.sleep(0.005)
    await server.__aexit__()
    await bad_gateway.wait()
    await server.__aenter__()
    assert_whole(server, await result)
