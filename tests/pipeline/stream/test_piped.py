"""Stock operators between a stream and `assemble` or `into`."""

import asyncio
import copy
import sqlite3

import attrs
import pytest
import reactivex
from reactivex import operators as ops
from support.scenarios import ANOTHER, WHOLE, cite, sources, tool, vera, vera_cut
from support.scripted import Reply, replying, text_block

import ssepipe
from ssepipe import operators as op
from ssepipe.testing import Cut, Server, Stall

QUICK = ssepipe.Retry(attempts=3, first_delay=0.001, max_delay=0.01)
GONE = Reply(status=204)
CITED = vera(sources(5), *text_block("For Smith, ", cite("5-1", "rest"), "."))
SAME = ops.map(lambda chunk: chunk)


def vera_at(url, retry=QUICK):
    return ssepipe.Vera("k", url, retry=retry)


def dump(path):
    return "".join(sqlite3.connect(path).iterdump())


@pytest.fixture
def store(tmp_path):
    return tmp_path / "s.sqlite"


@pytest.mark.parametrize("way", ["catch", "retry"])
async def test_a_fallback_withdraws_the_answer_before(way, store):
    def pipeline(url):
        client = vera_at(url)
        if way == "catch":
            return client.ask("q").pipe(ops.catch(lambda *_: client.ask("q")))
        return ssepipe.Pipe.of(reactivex.defer(lambda _: client.ask("q"))).pipe(ops.retry(2))

    async with replying(*[vera_cut("Avoid "), GONE, ANOTHER] * 3) as (url, _):
        assembled = await pipeline(url).pipe(op.assemble())
        stored = await pipeline(url).into(store)
        seen = [c.delta if c.type == "text-delta" else "|" async for c in pipeline(url) if _matters(c)]
    assert (assembled.text, assembled.thread_id, stored.thread_id) == ("Take with food.", "thread_2", "thread_2")
    assert assembled == stored == ssepipe.load(store, stored.stream_id)
    assert "".join(seen) == "Avoid |Take with food."


def _matters(chunk):
    return chunk.type == "text-delta" or isinstance(chunk, ssepipe.Withdrawal)


async def test_a_fallback_to_another_service_is_stored_under_the_first_key(sse_server, store):
    async with replying(vera_cut("Avoid "), GONE) as (url, seen):

        def pipeline():
            return vera_at(url).ask("q", key="k").pipe(ops.catch(lambda *_: ssepipe.Novo().run("run_sample")))

        first, again = await pipeline().into(store), await pipeline().into(store)
    assert first == again == ssepipe.load(store, "k") == await ssepipe.Novo().run("run_sample").result()
    assert (len(seen), len(sse_server.requests)) == (2, 2)


async def test_a_swallowed_error_is_not_completed():
    async with replying(vera_cut("Avoid "), GONE) as (url, _):
        result = await vera_at(url).ask("q").pipe(ops.catch(reactivex.empty()), op.assemble(check=False))
    assert (result.status, result.text) == ("incomplete", "Avoid ")


@pytest.mark.parametrize("pace", [0, 0.001])
async def test_merged_answers_are_an_error(sse_server, pace):
    sse_server.pace = pace
    both = reactivex.merge(ssepipe.Vera().ask("One?"), ssepipe.Vera().ask("Two?"))
    with pytest.raises(ssepipe.UsageError, match="interleaved"):
        await both.pipe(op.assemble(check=False))


@pytest.mark.parametrize("before", [[], [ops.delay(0.05)], [ops.to_list(), ops.flat_map(reactivex.from_iterable)]])
async def test_a_part_of_the_chunks_is_not_completed(before):
    async with replying(WHOLE) as (url, _):
        result = await vera_at(url).ask("q").pipe(*before, ops.take(4), op.assemble(check=False))
    assert (result.status, result.text) == ("incomplete", "Take ")


async def test_every_subscriber_of_a_share_gets_the_dialects_result():
    async with replying(vera(tool("stop", "stop-1"))) as (url, _):
        shared = vera_at(url).ask("q").pipe(ops.share())
        results = await asyncio.gather(shared.pipe(op.assemble()), shared.pipe(op.assemble()))
    assert [(result.status, result.thread_id) for result in results] == [("declined", "thread_1")] * 2


async def test_a_rerun_finds_the_answer_and_applies_no_operator_twice(store):
    def shout(chunk):
        return attrs.evolve(chunk, delta=chunk.delta.replace(",", ",,")) if chunk.type == "text-delta" else chunk

    async with replying(CITED) as (url, seen):
        streams = [vera_at(url).ask("Who?", key="k", labels={name: 1}) for name in "ab"]
        first, again = [await stream.pipe(ops.map(shout)).into(store) for stream in streams]
        assert await streams[1].result() == await vera_at(url).ask("Who?", key="k").into(store) == first
    loaded = ssepipe.load(store, "k")
    assert first == again == loaded
    assert (len(seen), loaded.text, loaded.citations[0].claim) == (1, "For Smith,, rest.", "rest")
    assert (loaded.info.question, loaded.info.labels) == ("Who?", {"a": 1, "b": 1})


@pytest.mark.parametrize("client", ["vera", "novo"])
async def test_a_rerun_goes_on_without_asking_again(sse_server, store, client):
    def stream(retry):
        if client == "vera":
            return ssepipe.Vera(retry=retry).ask("Dose?", key="k")
        return ssepipe.Novo(retry=retry).run("run_sample", key="k")

    sse_server.faults = [Cut(frames=30)]
    part = await stream(ssepipe.Retry(attempts=0)).pipe(SAME).into(store, check=False)
    whole = await stream(QUICK).pipe(SAME).into(store)
    assert part.status == "incomplete"
    assert [request.method for request in sse_server.requests][1:] == ["GET"]
    assert whole == ssepipe.load(store, "k")
    assert whole.text == (await stream(QUICK).result()).text


@pytest.mark.parametrize(
    "resumed", [GONE, Reply(ANOTHER.body), Reply(WHOLE.body[WHOLE.body.rindex(b'data: {"type": "text-d') :])]
)
async def test_a_rerun_that_gets_no_replay_keeps_what_was_stored(store, resumed):
    async with replying(vera_cut("Avoid "), resumed) as (url, seen):
        await vera_at(url, ssepipe.Retry(attempts=0)).ask("q", key="k").pipe(SAME).into(store, check=False)
        result = await vera_at(url).ask("q", key="k").pipe(SAME).into(store, check=False)
    assert (result.status, result.text, ssepipe.load(store, "k").text) == ("incomplete", "Avoid ", "Avoid ")
    assert [method for method, *_ in seen] == ["POST", "GET"]


async def test_the_services_own_log_feeds_a_pipeline_and_stays_as_it_is(store):
    async with replying(CITED) as (url, seen):
        plain = await vera_at(url).ask("q", key="k").into(store)
        before = dump(store)
        assert await vera_at(url).ask("q", key="k").pipe(SAME).into(store) == plain
    assert (len(seen), dump(store)) == (1, before)


@pytest.mark.parametrize("piped_first", [False, True])
async def test_an_unfinished_log_is_not_continued_in_another_form(store, piped_first):
    async with replying(vera_cut("Take "), WHOLE) as (url, seen):
        first, second = (vera_at(url, ssepipe.Retry(attempts=0)).ask("q", key="k") for _ in range(2))
        await (first.pipe(SAME) if piped_first else first).into(store, check=False)
        with pytest.raises(ssepipe.UsageError, match="new key"):
            await (second if piped_first else second.pipe(SAME)).into(store)
    assert (len(seen), ssepipe.load(store, "k").text) == (1, "Take ")


@pytest.mark.parametrize("copied", [False, True])
async def test_a_changed_chunk_is_stored_as_changed(store, copied):
    def mask(chunk):
        chunk = copy.deepcopy(chunk) if copied else chunk
        if chunk.type == "text-delta":
            chunk.delta = chunk.delta.replace("Smith", "X")
        elif chunk.type == "data-sources":
            chunk.data.sources[0].title = "Hidden"
        return chunk

    async with replying(vera(sources(5), *text_block("Ms Smith"))) as (url, _):
        result = await vera_at(url).ask("q").pipe(ops.map(mask)).into(store)
    assert "Smith" not in dump(store) and "Paper 5" not in dump(store)
    assert result == ssepipe.load(store, result.stream_id)


async def test_a_hand_built_pipeline_loads_as_it_was_returned(store):
    stages = op.frame(), op.decode("vera"), op.reconnect_on_eof(), op.dedupe_by_cursor(), op.resolve_citations()
    async with replying(CITED) as (url, _):
        result = await ssepipe.from_http(url, json={}).pipe(*stages).into(store)
    assert (result.thread_id, [citation.claim for citation in result.citations]) == ("thread_1", ["rest"])
    assert ssepipe.load(store, result.stream_id) == result


async def test_a_dialects_operator_sees_every_delta():
    from ssepipe.operators.dialects import AI_SDK

    public = ops.filter(lambda chunk: not chunk.extra.get("private"))
    dialect = attrs.evolve(AI_SDK, operators=lambda *_: [public])
    chunks = text_block(*"abcd")
    chunks[2]["private"] = True
    async with replying(vera(*chunks)) as (url, _):
        assert (await ssepipe.Client().open(ssepipe.Request("POST", url, json={}), dialect).result()).text == "acd"


async def test_the_users_exception_is_named_unless_it_quotes_the_answer():
    async def error_of(operator):
        async with replying(Reply(vera_cut("Ms Smith has gout").body, end="silent")) as (url, _):
            return (await vera_at(url).ask("q").pipe(operator, op.assemble(check=False))).error

    assert "Timeout" in await error_of(ops.timeout(0.3))
    assert "ZeroDivisionError: division by zero" in await error_of(ops.map(lambda _: 1 / 0))
    quoting = await error_of(ops.map(lambda chunk: int(chunk.delta) if chunk.type == "text-delta" else chunk))
    assert "ValueError, in <lambda> at test_piped.py" in quoting and "Smith" not in quoting


async def test_retrying_a_stream_shows_its_own_error():
    async with replying(vera_cut("Take "), GONE) as (url, _):
        with pytest.raises(ssepipe.Incomplete, match="does not replay"):
            await vera_at(url).ask("q").pipe(ops.retry(3), op.assemble())


async def test_an_open_file_is_refused_and_left_open(tmp_path):
    with open(tmp_path / "out.txt", "w") as file:
        with pytest.raises(ssepipe.UsageError, match="open file"):
            vera_at("http://127.0.0.1:1").ask("q").into(file)
        assert not file.closed


async def test_stored_chunks_say_so(sse_server, store):
    sse_server.faults = [Cut(frames=5)]
    await ssepipe.Novo(retry=ssepipe.Retry(attempts=0)).run("run_sample").into(store, check=False)
    seen = []
    await ssepipe.Novo().run("run_sample").into(store, seen.append)
    assert [chunk.from_store for chunk in seen[3:7]] == [True, True, False, False]


async def test_a_pipeline_misses_nothing_while_its_sink_opens():
    class Slow(ssepipe.sinks.Sink):
        async def open(self, stream):
            await asyncio.sleep(0.1)

        def write(self, batch):
            pass

    async with replying(WHOLE) as (url, seen):
        stream = vera_at(url).ask("?", key="k")
        plain, piped = await asyncio.gather(stream.result(), stream.pipe(SAME).into(Slow()))
    assert (plain.text, piped.text, len(seen)) == ("Take with food.", "Take with food.", 1)


async def test_an_operator_may_drop_the_last_chunk(tmp_path):
    only_text, spoken = ops.filter(lambda chunk: chunk.type == "text-delta"), []
    async with replying(WHOLE, WHOLE) as (url, _):
        result = await vera_at(url).ask("?", key="k").pipe(only_text).into(tmp_path / "s.sqlite")
        await vera_at(url).ask("?").pipe(op.sentences()).into(spoken.append)
    assert (result.status, result.text) == ("completed", "Take with food.")
    assert ssepipe.load(tmp_path / "s.sqlite", "k") == result
    assert list(map(str, spoken)) == ["Take with food."]


@pytest.mark.parametrize(
    ("dropping", "status"),
    [(ops.filter(lambda chunk: chunk.type != "finish"), "completed"), (ops.take(4), "incomplete")],
)
async def test_an_async_step_does_not_hide_who_ended_the_chunks(dropping, status):
    async with replying(WHOLE) as (url, _):
        stepped = vera_at(url).ask("?").pipe(dropping, op.map_async(lambda chunk: asyncio.sleep(0, chunk)))
        assert (await stepped.pipe(op.assemble(check=False))).status == status


async def test_a_pipeline_that_lets_nothing_through_loads_as_it_was_returned(sse_server, store):
    def pipeline():
        return ssepipe.Vera().ask("Dose?", key="q").pipe(ops.ignore_elements())

    results = [await pipeline().into(store), await pipeline().into(store), ssepipe.load(store, "q")]
    assert [(result.status, result.text) for result in results] == [("completed", "")] * 3
    assert len(sse_server.requests) == 1


async def test_a_chunk_that_has_no_json_fails_the_store_and_not_the_answer(sse_server, store):
    odd = op.chunks.ToolOutputAvailable("c", object())
    with_odd = ops.flat_map(lambda chunk: [chunk, odd] if chunk.type == "text-start" else [chunk])
    with pytest.raises(ssepipe.SinkError, match="TypeError") as caught:
        await ssepipe.Vera().ask("Dose?").pipe(with_odd).into(store)
    assert caught.value.partial.text == sse_server.answers[0].text


async def test_a_stage_may_be_an_attrs_class(sse_server):
    @attrs.define
    class First(op.Stage):
        def feed(self, items, out):
            out.append(items[0])
            self.finished = True

    assert [chunk.type async for chunk in ssepipe.Vera().ask("Dose?").pipe(op.lift(First))] == ["start"]


@pytest.mark.parametrize("winner_first", [False, True])
async def test_the_winner_of_a_race_has_its_own_ids(winner_first):
    with Server(pace=0) as quick, Server(faults=[Stall(0)]) as silent:
        loser = ssepipe.Vera(silent.api_key, silent.url).ask("Slow?")
        await loser.connected()
        winner = ssepipe.Vera(quick.api_key, quick.url).ask("Quick?")
        result = await reactivex.amb(*([winner, loser] if winner_first else [loser, winner])).pipe(op.assemble())
        await loser.aclose()
    assert (result.text, result.thread_id) == (quick.answers[0].text, quick.answers[0].thread_id)
    assert loser.ids.thread_id not in (None, result.thread_id)
