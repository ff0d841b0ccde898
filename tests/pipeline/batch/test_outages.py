"""A service that cannot be reached."""

import asyncio
import socket

import aiohttp
import pytest

import ssepipe
from ssepipe.testing import Hangup, Server

QUESTIONS = [f"Case {number}?" for number in range(40)]
RETRY = ssepipe.Retry(attempts=3, first_delay=0.01, max_delay=0.02)


@pytest.fixture
async def line():
    """A session whose connections fail while `down` says so, after `delay` seconds."""

    class Line(aiohttp.TCPConnector):
        tries, delay = 0, 0

        def down(self):
            return True

        async def connect(self, *arguments, **options):
            self.tries += 1
            if self.down():
                await asyncio.sleep(self.delay)
                raise TimeoutError
            return await super().connect(*arguments, **options)

    async with aiohttp.ClientSession(connector=Line(force_close=True)) as session:
        yield session


def client(server, line):
    return ssepipe.Vera(server.api_key, server.url, retry=RETRY, session=line)


async def test_only_the_first_rows_spend_their_retries_and_a_rerun_asks_them_all(tmp_path):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        vera = ssepipe.Vera("key", f"http://127.0.0.1:{unheard.getsockname()[1]}", retry=RETRY)
        results = await vera.ask_many(QUESTIONS, concurrency=2, into=tmp_path / "a.sqlite")
    assert all(result.status == "failed" and "could not connect" in result.error for result in results)
    assert [result.info.reconnects for result in results[3:]] == [0] * 37
    async with Server() as server:
        rerun = await ssepipe.Vera(server.api_key, server.url).ask_many(QUESTIONS, into=tmp_path / "a.sqlite")
    assert rerun.counts == {"completed": 40}


async def test_rows_do_not_each_wait_for_a_connection_to_time_out(server, line):
    line.connector.delay = 0.1
    results = await client(server, line).ask_many(QUESTIONS, concurrency=2)
    assert results.counts == {"failed": 40}
    assert line.connector.tries < 30


async def test_a_short_outage_costs_no_row(server, line):
    line.connector.down = lambda: line.connector.tries <= 3
    assert (await client(server, line).ask_many(QUESTIONS[:6], concurrency=2)).counts == {"completed": 6}


async def test_an_outage_leaves_a_question_in_doubt_as_it_was(server, line, tmp_path):
    server.faults = [Hangup()]
    stock = ssepipe.AiSdk(server.chat_url, retry=ssepipe.Retry(attempts=0))
    await stock.ask_many(["Sent?"], into=tmp_path / "a.sqlite")
    line.connector.delay = 0.05
    stock = ssepipe.AiSdk(server.chat_url, retry=RETRY, session=line)
    results = await stock.ask_many(["New?", "Sent?"], concurrency=1, into=tmp_path / "a.sqlite")
    assert [result.info.taken for result in results] == [False, None]
