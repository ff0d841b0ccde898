"""The idle timeout measures the service, not us."""

import asyncio
import socket
import time

import pytest
import uvloop
from support.raw_server import bytes_of, head, whole

import ssepipe
from ssepipe.operators.values.errors import Dropped
from ssepipe.testing import Server

IDLE = 0.15
NO_RETRY = ssepipe.Retry(attempts=0)


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize("sent", [b"", b"HTTP/1.1 200 OK\r\nConte", head() + b"data: 1\n\n"])
async def test_silence_ends_the_connection(serve, trust, tls, sent):
    server = serve(lambda exchange: exchange.send(sent) or exchange.wait_for_close(), tls)
    received, error = await bytes_of(ssepipe.from_http(server.url, ssl=trust, idle_timeout=IDLE))
    assert received == sent.partition(b"\r\n\r\n")[2]
    assert isinstance(error, Dropped)
    assert "idle_timeout" in str(error)
    await server.until_closed()


async def test_a_handshake_that_hangs_has_sent_nothing(trust):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        url = f"https://127.0.0.1:{deaf.getsockname()[1]}"
        _, error = await bytes_of(ssepipe.from_http(url, json={}, ssl=trust, idle_timeout=IDLE))
    assert isinstance(error, ssepipe.Unreachable)


@pytest.mark.parametrize("own_thread", [False, True])
async def test_a_consumer_that_blocks_the_loop_keeps_its_connection(own_thread):
    async def read(server):
        stream = ssepipe.Vera(server.api_key, server.url, idle_timeout=IDLE, retry=NO_RETRY).ask("Dose?")
        count = 0
        async for _ in stream:
            count += 1
            if count == 2:
                time.sleep(2 * IDLE)
        assert (await stream.result()).text == server.answers[0].text

    server = Server(faults=ssepipe.testing.Stall(frames=3, seconds=0.05))
    if own_thread:
        with server:
            await read(server)
    else:
        async with server:
            await read(server)


async def test_a_loop_that_is_blocked_while_the_headers_arrive_keeps_the_answer(serve):
    loop = asyncio.get_running_loop()

    def reply(exchange):
        loop.call_soon_threadsafe(time.sleep, 2 * IDLE)
        time.sleep(IDLE / 3)
        return whole()

    assert await bytes_of(ssepipe.from_http(serve(reply).url, json={}, idle_timeout=IDLE)) == (b"data: 1\n\n", None)


async def test_a_loop_that_is_always_busy_still_times_out(serve):
    server = serve(lambda exchange: exchange.send(head()) or exchange.wait_for_close())
    reading = asyncio.ensure_future(bytes_of(ssepipe.from_http(server.url, idle_timeout=IDLE)))
    while not server.requests:
        await asyncio.sleep(0.001)
    while not reading.done():
        time.sleep(0.07)
        await asyncio.sleep(0)
    assert "idle_timeout" in str(reading.result()[1])


@pytest.mark.parametrize("tls", [False, True])
def test_silence_is_noticed_on_uvloop(serve, trust, tls):
    """Its timers count whole milliseconds, so they come early."""
    server = serve(lambda exchange: exchange.send(head() + b"data: 1\n\n") or exchange.wait_for_close(), tls)
    reading = bytes_of(ssepipe.from_http(server.url, ssl=trust, idle_timeout=IDLE + 0.0004))
    received, error = uvloop.run(asyncio.wait_for(reading, 10))
    assert (received, type(error)) == (b"data: 1\n\n", Dropped)
