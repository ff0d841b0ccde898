"""`api_key=` as a function, and `headers=` for one stream."""

import itertools
import json
import logging
import traceback

import pytest
from support.raw_server import KEY, QUICK, whole

import ssepipe
from ssepipe.testing import Cut


def keys_sent(server):
    return [request.headers.get("x-api-key") or request.headers.get("Authorization") for request in server.requests]


def giving(*keys, style="plain"):
    keys = itertools.chain(keys, itertools.repeat(keys[-1]))

    def plain():
        if isinstance(key := next(keys), Exception):
            raise key
        return key

    async def coroutine():
        return plain()

    return {"plain": plain, "async": coroutine, "lambda": lambda: coroutine()}[style]


@pytest.mark.parametrize("style", ["plain", "async", "lambda"])
@pytest.mark.parametrize("streamed", [True, False])
async def test_an_expired_key_is_fetched_again_and_the_question_is_asked_once(sse_server, style, streamed):
    vera = ssepipe.Vera(giving("expired", sse_server.api_key, style=style), sse_server.url)
    result = await vera.ask("Dose?", stream=streamed, headers={"X-Tenant": "a"}).result()
    assert keys_sent(sse_server) == ["expired", sse_server.api_key]
    assert [answer.text for answer in sse_server.answers] == [result.text]
    assert [request.headers["X-Tenant"] for request in sse_server.requests] == ["a", "a"]


async def test_a_reconnect_fetches_a_key_and_outlasts_a_failure_of_the_function(sse_server):
    sse_server.faults = [Cut()]
    key = sse_server.api_key
    novo = ssepipe.Novo(giving(key, OSError(), "expired", key), sse_server.url, retry=QUICK, headers={"x-a": "client"})
    await novo.run("run_sample", headers={"X-A": "stream"}).result()
    assert keys_sent(sse_server) == [f"Bearer {sent}" for sent in (key, "expired", key)]
    assert [request.headers["x-a"] for request in sse_server.requests] == ["stream"] * 3


async def test_a_batch_uses_it(sse_server):
    vera = ssepipe.Vera(giving(sse_server.api_key), sse_server.url)
    assert len(await vera.ask_many(["One?", "Two?"])) == len(sse_server.answers) == 2


async def test_a_second_401_is_final_and_shows_neither_key(serve, caplog):
    caplog.set_level(logging.DEBUG)
    server = serve(lambda exchange: whole(json.dumps({"code": exchange.headers["x-api-key"]}).encode(), 401))
    with pytest.raises(ssepipe.Refused) as refused:
        await ssepipe.Vera(giving(KEY + "1", KEY + "2"), server.url).ask("Dose?").result()
    assert keys_sent(server) == [KEY + "1", KEY + "2"]
    assert KEY not in "".join(traceback.format_exception(refused.value)) + repr(vars(refused.value)) + caplog.text


async def test_another_origin_gets_no_key_even_after_its_401(serve):
    other = serve(whole(b"", 401))
    first = serve(whole(b"", 307, Location=other.url))
    with pytest.raises(ssepipe.Refused):
        await ssepipe.Novo(giving(KEY), first.url).run("run_1").result()
    assert (keys_sent(first), keys_sent(other)) == ([f"Bearer {KEY}"], [None])


@pytest.mark.parametrize("given", [None, "", b"bytes", f"{KEY}\nX: 1", KeyError(KEY)])
async def test_a_function_without_a_key_sends_nothing(sse_server, given):
    with pytest.raises(ssepipe.StreamError, match=r"api_key function|x-api-key header") as failed:
        await ssepipe.Vera(giving(given), sse_server.url).ask("Dose?").result()
    assert (sse_server.requests, failed.value.partial.info.taken) == ([], False)
    assert KEY not in str(failed.value)


async def test_a_stream_can_bring_its_own_key(sse_server):
    vera = ssepipe.Vera(giving(AssertionError()), sse_server.url)
    await vera.ask("Dose?", headers={"X-API-Key": sse_server.api_key}).result()
    assert keys_sent(sse_server) == [sse_server.api_key]


def test_a_key_of_another_type_is_refused():
    with pytest.raises(ssepipe.UsageError, match="string or a function"):
        ssepipe.Vera(b"bytes")
