"""Operators in other orders and on top of a client's stream still give the answer once, or an error."""

import asyncio

import pytest
from reactivex import operators as ops
from support.scenarios import FINISH, OPENING, START, WHOLE, delta, terminal, vera_cut
from support.scripted import DONE, Reply, serving, text_block, wire

import ssepipe
from ssepipe import operators as op
from ssepipe.testing import Cut, run, text

RETRY = ssepipe.Retry(attempts=2, max_delay=0.01)
OVERLAPPING = [
    Reply(wire(*OPENING, delta("a"), first_id=0)),
    Reply(wire(delta("a"), delta("b"), terminal(), first_id=3)),
]
REPLAYED = [vera_cut("Take ", "with "), WHOLE]


def scripted(replies):
    return serving(lambda n, _: replies[min(n, len(replies) - 1)])


def stages(order, dialect):
    made = {
        "decode": op.decode(dialect),
        "reconnect": op.reconnect_on_eof(retry=RETRY),
        "dedupe": op.dedupe_by_cursor(),
    }
    return [op.frame(), *(made[name] for name in order.split()), op.assemble()]


@pytest.mark.parametrize("order", ["decode reconnect", "reconnect dedupe decode", "reconnect decode dedupe"])
async def test_a_run_in_any_order(order):
    async with scripted(OVERLAPPING) as (url, seen):
        assert (await ssepipe.from_http(url).pipe(*stages(order, "novo"))).text == "ab"
    assert len(seen) == 2


@pytest.mark.parametrize("order", ["decode dedupe reconnect", "dedupe decode reconnect"])
async def test_a_dedupe_that_would_forget_is_refused(order):
    async with scripted(OVERLAPPING) as (url, seen):
        with pytest.raises(ssepipe.UsageError, match="after reconnect_on_eof"):
            await ssepipe.from_http(url).pipe(*stages(order, "novo"))
    assert seen == []


async def test_repeats_that_nothing_drops_are_not_completed():
    async with scripted(OVERLAPPING) as (url, _):
        with pytest.raises(ssepipe.Incomplete, match="dedupe_by_cursor"):
            await ssepipe.from_http(url).pipe(*stages("reconnect decode", "novo"))


async def test_a_reconnect_alone_drops_a_replay():
    async with scripted(REPLAYED) as (url, _):
        assert (
            await ssepipe.from_http(url, json={}).pipe(*stages("decode reconnect", "vera"))
        ).text == "Take with food."


async def test_the_headers_tell_the_dialect(sse_server):
    sse_server.faults = [Cut()]
    source = ssepipe.from_http(
        f"{sse_server.url}/api/chat/v3", json={"question": "[stop]"}, headers=ssepipe.Vera().headers
    )
    assert (await source.pipe(*stages("decode reconnect dedupe", None))).status == "declined"


async def test_a_numbered_post_is_not_sent_again():
    async with scripted([Reply(wire(START, delta("a"), first_id=0), end="cut")]) as (url, seen):
        with pytest.raises(ssepipe.Incomplete):
            await ssepipe.from_http(url, json={}).pipe(*stages("decode reconnect dedupe", None))
    assert len(seen) == 1


@pytest.mark.parametrize(
    "more",
    [
        [op.dedupe_by_cursor()],
        [op.reconnect_on_eof(), op.dedupe_by_cursor()],
        [ops.filter(lambda chunk: chunk.type == "text-delta")],
    ],
)
async def test_operators_on_a_clients_stream(more):
    async with scripted(REPLAYED) as (url, _):
        result = await ssepipe.Vera("key", url, retry=RETRY).ask("?").pipe(*more, op.assemble())
    assert (result.status, result.text) == ("completed", "Take with food.")


async def test_mapped_items_go_into_functions_only(sse_server, tmp_path):
    def types():
        return ssepipe.Novo().run("run_sample").map(lambda chunk: chunk.type)

    seen = []
    await types().into(seen.append)
    assert seen[-1] == "data-novo-terminal"
    with pytest.raises(ssepipe.UsageError, match="other sinks need chunks"):
        await types().into(tmp_path / "types.sqlite")


async def test_a_missing_beginning_stays_missing(sse_server):
    with pytest.raises(ssepipe.Incomplete, match="beginning"):
        await ssepipe.Novo().run("run_sample", after=3).pipe(ops.map(lambda chunk: chunk), op.assemble())


@pytest.mark.parametrize(
    ("replies", "status", "kept"),
    [
        (
            [Reply(wire(START, delta("a"), {"type": "error", "errorText": "x"}), end="cut"), Reply(status=204)],
            "failed",
            "a",
        ),
        ([Reply(wire(START, delta("a")), end="cut"), Reply(wire(delta("b"), FINISH) + DONE)], "incomplete", "a"),
        ([Reply(wire(START, *text_block("a"), FINISH), end="silent")], "completed", "a"),
    ],
    ids=["a cut after an error", "a resume that is no replay", "finish on an open connection"],
)
async def test_stock_endings(replies, status, kept):
    async with scripted(replies) as (url, _):
        result = await ssepipe.AiSdk(url, retry=RETRY, idle_timeout=0.5).ask("?").result(check=False)
    assert (result.status, result.text) == (status, kept)


async def test_done_ends_a_segment_that_stays_open():
    async with scripted([Reply(OVERLAPPING[0].body + DONE, end="silent"), OVERLAPPING[1]]) as (url, _):
        assert (await ssepipe.Novo("key", url, idle_timeout=None).run("run_1").result()).text == "ab"


async def test_two_saved_connections_are_not_doubled(tmp_path):
    (tmp_path / "two.sse").write_bytes(REPLAYED[0].body + WHOLE.body)
    assert (await ssepipe.replay(tmp_path / "two.sse", "vera").result()).text == "Take with food."


async def test_a_stuck_sink_does_not_outlast_a_cancel(sse_server):
    async def stuck(chunk):
        await asyncio.Event().wait()

    stream = ssepipe.Vera().ask("Dose?")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(stream.into(stuck), 0.5)
    assert (await stream.result()).text == sse_server.answers[0].text


async def test_a_raising_callback_costs_the_others_nothing(sse_server):
    sse_server.add_run("r", run(text("a")))
    stream, reported = ssepipe.Novo().run("r"), []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: reported.append(context["exception"]))
    stream.when_done(lambda _: 1 / 0)
    stream.subscribe(on_completed=lambda: 1 / 0)
    assert [chunk.type async for chunk in stream][-1] == "data-novo-terminal"
    assert len(reported) == 2
