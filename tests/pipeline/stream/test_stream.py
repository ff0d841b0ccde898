"""A stream runs once, serves every consumer, and closes when they have left."""

import asyncio
import contextlib

import pytest
import reactivex
from reactivex import operators as ops

import ssepipe
from ssepipe import operators as op
from ssepipe.testing import Cut, DifferentReplay, Refuse, Stall, run, text

RETRY = ssepipe.Retry(max_delay=0.01, attempts=3)


async def types_of(stream):
    return [chunk.type async for chunk in stream]


async def test_consumers_share_one_request(sse_server):
    stream, subscribed = ssepipe.Vera().ask("Dose?"), []
    stream.subscribe(lambda chunk: subscribed.append(chunk.type))
    first, second, result = await asyncio.gather(types_of(stream), types_of(stream), stream.result())
    assert first == second == subscribed
    assert isinstance(stream, reactivex.Observable)
    assert (result.text, len(sse_server.requests)) == (sse_server.answers[0].text, 1)


async def test_a_late_consumer_gets_an_error_unless_chunks_are_kept(sse_server):
    stream, kept = ssepipe.Novo().run("run_sample"), ssepipe.Novo().run("run_sample", keep_chunks=True)
    result = await stream.result()
    with pytest.raises(ssepipe.MissedChunks, match="keep_chunks") as caught:
        await types_of(stream)
    assert caught.value.partial is result
    await kept.result()
    late = []
    assert await kept.into(late.append) == result
    sent = [chunk["type"] for chunk in sse_server.transcript("run_sample").chunks]
    assert await types_of(kept) == [chunk.type for chunk in late] == sent


@pytest.mark.parametrize("leave", ["dispose", "aclosing", "take", "cancel", "client"])
async def test_leaving_closes_the_socket_and_keeps_what_arrived(sse_server, leave):
    sse_server.add_run("r", run(text("Half", "way")))
    sse_server.faults = [Stall(frames=4)]
    client = ssepipe.Novo()
    stream = client.run("r")
    if leave == "take":
        await stream.pipe(ops.take(4))
    elif leave == "aclosing":
        async with contextlib.aclosing(aiter(stream)) as chunks:
            while (await anext(chunks)).type != "text-delta":
                pass
    else:
        task = asyncio.create_task(stream.result()) if leave == "cancel" else None
        subscription = None if task else stream.subscribe()
        while not stream.snapshot().text:
            await asyncio.sleep(0.005)
        if leave == "client":
            await client.aclose()
        elif task:
            task.cancel()
        else:
            subscription.dispose()
    await sse_server.until_idle()
    result = await stream.result(check=False)
    assert (result.status, result.text) == ("incomplete", "Half")


@pytest.mark.parametrize("where", ["inside the loop", "after a break"])
async def test_result_works_at_any_time(sse_server, where):
    sse_server.add_run("r", run(text(*["word "] * 30_000)))
    stream = ssepipe.Novo().run("r")
    async for _ in stream:
        if where == "inside the loop":
            await asyncio.wait_for(stream.result(), 20)
        break
    assert (await stream.result()).text == "word " * 30_000


async def test_a_failing_subscriber_costs_the_others_nothing(sse_server):
    stream, errors = ssepipe.Vera().ask("Dose?"), []
    stream.subscribe(lambda chunk: 1 / 0, errors.append)
    assert (await stream.result()).status == "completed"
    assert ([type(error) for error in errors], len(sse_server.requests)) == ([ZeroDivisionError], 1)


async def test_ids_come_with_the_headers_and_no_chunk_is_missed(sse_server):
    stream = ssepipe.Vera().ask("Dose?")
    assert (await stream.connected()).thread_id == sse_server.answers[0].thread_id
    await asyncio.sleep(0.05)
    assert (await types_of(stream))[0] == "start"


async def test_a_differing_replay_is_one_withdrawal(sse_server):
    sse_server.faults = [Cut(0.6), DifferentReplay()]
    shown = ""
    async for chunk in ssepipe.Vera(retry=RETRY).ask("Dose?"):
        shown = "" if isinstance(chunk, ssepipe.Withdrawal) else shown + getattr(chunk, "delta", "")
    assert sse_server.answers[0].drafts
    assert shown == sse_server.answers[0].text


@pytest.mark.parametrize(
    ("faults", "retry", "methods", "status"),
    [
        ([Refuse(503)], {}, "POST", "failed"),
        ([Refuse(429, retry_after=0)] * 2, {}, "POST POST POST", "completed"),
        ([Cut(), Refuse(204)], {}, "POST GET", "incomplete"),
        ([Cut(), Refuse(204)], {"ask_again": True}, "POST GET POST", "completed"),
        ([Cut(), Refuse(500, "ANSWER_NOT_SAVED")] * 2, {}, "POST GET POST GET", "incomplete"),
    ],
)
async def test_a_question_is_sent_once(sse_server, faults, retry, methods, status):
    sse_server.faults = faults
    result = await ssepipe.Vera(retry=ssepipe.Retry(max_delay=0.01, **retry)).ask("Dose?").result(check=False)
    assert (" ".join(request.method for request in sse_server.requests), result.status) == (methods, status)
    assert not sse_server.answers or result.thread_id == sse_server.answers[-1].thread_id


async def test_errors_name_the_cause_but_neither_key_nor_question(sse_server):
    sse_server.add_answer([{"type": "error", "errorText": f"\x1b[2Jno: My private case, {sse_server.api_key}"}])
    with pytest.raises(ssepipe.Failed, match=r"\\x1b\[2Jno: \[hidden\], \[hidden\] \(request \S+\)"):
        await ssepipe.Vera().ask("My private case").result()
    with pytest.raises(ssepipe.Refused, match=r"refused the key.*HTTP 401.*request ") as caught:
        await ssepipe.Vera("wrong").ask("Dose?").result()
    assert (caught.value.partial.status, caught.value.http_status) == ("failed", 401)


@pytest.mark.parametrize(("client", "missing"), [("Vera", "VERA_API_KEY"), ("Novo", "NOVO_BASE_URL")])
def test_a_missing_setting_is_named(sse_server, monkeypatch, client, missing):
    monkeypatch.delenv(missing)
    with pytest.raises(ssepipe.UsageError, match=f"{missing[5:].lower()}=.*{missing}"):
        getattr(ssepipe, client)()


async def test_a_missing_capture_is_a_stream_error(tmp_path):
    with pytest.raises(ssepipe.StreamError, match=r"nowhere\.sse") as caught:
        await ssepipe.replay(tmp_path / "nowhere.sse").result()
    assert caught.value.partial.text == ""


@pytest.mark.parametrize("inside_a_loop", [False, True])
def test_blocking_use(sse_server, inside_a_loop):
    def script():
        with ssepipe.Novo() as novo:
            stream = novo.run("run_sample")
            count = len(list(stream))
            source = ssepipe.from_http(f"{sse_server.url}/v1/runs/run_sample/stream", headers=novo.headers)
            assert source.pipe(op.frame(), op.decode(), op.assemble()).run() == ssepipe.wait(stream.result())
        assert count == len(sse_server.transcript("run_sample").chunks)

    async def cell():
        script()

    asyncio.run(cell()) if inside_a_loop else script()
