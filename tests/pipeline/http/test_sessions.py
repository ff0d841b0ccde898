"""A session of the user's own."""

import asyncio
import gzip
import time

import aiohttp
import pytest
from support.raw_server import KEY, bytes_of, chunk, head, whole

import ssepipe
from ssepipe.testing import RandomFaults, Server


def keep_alive(exchange):
    exchange.send(head(Connection="keep-alive", Transfer_Encoding="chunked") + chunk(b"data: 1\n\n"))
    time.sleep(0.01)
    exchange.send(chunk(b"data: 2\n\n") + chunk(b""))
    return True


@pytest.mark.parametrize("tls", [False, True])
async def test_the_connection_goes_back_to_the_pool_in_working_order(serve, trust, tls):
    server, body = serve(keep_alive, tls), b"data: 1\n\ndata: 2\n\n"
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=trust)) as session:
        for _ in range(3):
            assert await bytes_of(ssepipe.from_http(server.url, session=session)) == (body, None)
            async with session.get(server.url) as response:
                assert await response.read() == body
    assert server.connections == 1


async def test_a_stream_that_is_left_does_not_go_back_to_the_pool(serve):
    server = serve(lambda exchange: exchange.send(head(Connection="keep-alive") + b":") or exchange.wait_for_close())
    async with aiohttp.ClientSession() as session:
        reads = aiter(ssepipe.from_http(server.url, session=session))
        await anext(reads)
        await reads.aclose()
        await server.until_closed()


async def test_settings_that_would_harm_a_stream_do_not_apply(serve):
    def reply(exchange):
        exchange.send(head(Content_Encoding="gzip"))
        time.sleep(0.1)
        return gzip.compress(b"data: 1\n\n")

    hasty = aiohttp.ClientTimeout(total=0.02, sock_read=0.02)
    async with aiohttp.ClientSession(timeout=hasty, auto_decompress=False, raise_for_status=True) as session:
        assert await bytes_of(ssepipe.from_http(serve(reply).url, session=session)) == (b"data: 1\n\n", None)
        _, error = await bytes_of(ssepipe.from_http(serve(whole(b"", 403)).url, session=session))
    assert error.http_status == 403


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize("method", ["GET", "PUT", "POST"])
async def test_aiohttp_repeats_no_request(serve, method, own):
    server = serve(b"")
    async with aiohttp.ClientSession() as session:
        _, error = await bytes_of(ssepipe.from_http(server.url, method=method, session=session if own else None))
    assert "broke before a response" in str(error)
    assert len(server.requests) == 1


async def test_its_middlewares_and_headers_apply(serve):
    async def sign(request, send):
        request.headers["x-signature"] = "signed"
        return await send(request)

    server = serve(whole())
    async with aiohttp.ClientSession(headers={"x-team": "blue"}, middlewares=[sign]) as session:
        await bytes_of(ssepipe.from_http(server.url, session=session))
    assert (server.requests[0].headers["x-team"], server.requests[0].headers["x-signature"]) == ("blue", "signed")


async def test_a_closed_session_is_named(serve):
    async with aiohttp.ClientSession() as session:
        pass
    with pytest.raises(ssepipe.UsageError, match="session= is closed") as raised:
        await ssepipe.Vera(KEY, serve(whole()).url, session=session).ask("Dose?").result()
    assert raised.value.partial.info.taken is False


async def test_a_full_pool_is_named(serve):
    server = serve(lambda exchange: exchange.send(head()) or exchange.wait_for_close())
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=1)) as session, session.get(server.url):
        _, error = await bytes_of(ssepipe.from_http(server.url, json={}, session=session, idle_timeout=0.05))
    assert isinstance(error, ssepipe.Unreachable)
    assert "pool" in str(error)


async def test_many_faulty_streams_share_a_small_pool():
    async with (
        Server(faults=RandomFaults(0.5)) as server,
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=5)) as session,
    ):
        vera = ssepipe.Vera(server.api_key, server.url, session=session, retry=ssepipe.Retry(max_delay=0.01))
        results = await asyncio.gather(*(vera.ask(f"Question {n}?").result() for n in range(40)))
        assert [result.text for result in results] == [server.transcript(r.thread_id).text for r in results]
        assert len(server.answers) == 40
