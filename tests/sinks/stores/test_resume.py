"""What a rerun does with what stores hold. The rules are the same for every store, so most tests take one."""

import asyncio
import sqlite3

import pytest
from support.scripted import API_KEY, Reply, serving, text_block, wire
from support.store_readers import logged, rows, tables

import ssepipe
from ssepipe.sinks.stores.session import OpenStream
from ssepipe.testing import Cut, Hangup, Refuse, Stall, answer, cite, paper, sources

QUESTION = "What is the usual dose?"


@pytest.fixture
def store(new_target):
    return new_target("sqlite")


def methods(server):
    return [request.method for request in server.requests]


async def break_off(server, stream, *targets, frames):
    server.faults = [Cut(frames=frames), *[Refuse(503)] * 10]
    result = await stream.into(*targets, check=False)
    server.faults = None
    assert result.status == "incomplete"
    return result


async def test_a_resumed_set_replaces_the_earlier_one(kind, new_target, sse_server, vera, novo):
    resumed, undisturbed = new_target(kind), new_target(kind)
    await break_off(sse_server, novo.run("run_sample"), resumed, frames=40)
    partial = await break_off(sse_server, vera.ask(QUESTION, key="k"), resumed, frames=50)
    row = rows(resumed, "results")[0]
    assert (row["status"], row["text"]) == ("incomplete", partial.text)
    assert rows(resumed, "sources")
    await novo.run("run_sample").into(undisturbed)
    await novo.run("run_sample").into(resumed)
    await vera.ask(QUESTION, key="k").into(resumed, undisturbed)
    assert tables(resumed) == tables(undisturbed)
    assert [table for table, held in tables(resumed).items() if not held] == ["misses"]


@pytest.mark.postgres
async def test_sinks_at_different_positions_each_get_what_they_lack(new_target, sse_server, novo):
    behind, middle, ahead, empty = map(new_target, ["postgres", "jsonl", "duckdb", "sqlite"])
    for target, frames in [(behind, 5), (middle, 20), (ahead, 40)]:
        await break_off(sse_server, novo.run("run_sample"), target, frames=frames)
    seen, before = [], len(sse_server.requests)
    result = await novo.run("run_sample").into(behind, empty, ahead, middle, seen.append)

    assert [request.headers["Last-Event-ID"] for request in sse_server.requests[before:]] == ["39"]
    sent = sse_server.transcript("run_sample").chunks
    assert [chunk.raw for chunk in seen] == sent
    for target in (behind, middle, ahead, empty):
        assert logged(target, "run_sample") == sent
        assert ssepipe.load(target, "run_sample") == result


async def test_a_finished_store_fills_another_without_a_request(store, new_target, sse_server, vera):
    first = await vera.ask(QUESTION, key="k").into(store)
    other = new_target("jsonl")
    assert await vera.ask(QUESTION, key="k").into(other, store) == first == ssepipe.load(other, "k")
    assert methods(sse_server) == ["POST"]


async def test_reading_a_finished_stream_again_changes_no_row(target, novo):
    await novo.run("run_sample").into(target)
    before = rows(target, "results"), rows(target, "tool_calls")
    await novo.run("run_sample").into(target)
    assert (rows(target, "results"), rows(target, "tool_calls")) == before


async def test_questions_without_a_key_are_different_streams(store, vera):
    results = [await vera.ask(QUESTION).into(store) for _ in range(2)]
    assert [info.stream_id for info in ssepipe.stored(store)] == [result.stream_id for result in results]


async def test_a_key_does_not_answer_another_question(store, sse_server, vera):
    await vera.ask(QUESTION, key="k").into(store)
    before = tables(store)
    with pytest.raises(ssepipe.UsageError, match="another request"):
        await vera.ask("Is it safe?", key="k").into(store, check=False)
    assert (tables(store), methods(sse_server)) == (before, ["POST"])


async def test_a_key_does_not_answer_with_a_run(store, sse_server, vera, novo):
    await novo.run("run_sample").into(store)
    await vera.ask(QUESTION, key="run_sample_2").into(store)
    before = tables(store)
    for stream in (vera.ask(QUESTION, key="run_sample"), novo.run("run_sample_2")):
        with pytest.raises(ssepipe.UsageError):
            await stream.into(store)
    assert tables(store) == before


async def test_a_key_does_not_answer_with_another_run(store, novo):
    await novo.run("run_sample_1", key="k").into(store)
    with pytest.raises(ssepipe.UsageError):
        await novo.run("run_sample_2", key="k").into(store)


async def test_the_intent_is_committed_before_the_question_is_sent(store, sse_server, vera):
    seen = []
    sse_server.faults = lambda _: seen.extend(rows(store, "results"))
    await vera.ask(QUESTION, key="k").into(store)
    assert [(row["status"], row["question"], row["thread_id"]) for row in seen] == [("incomplete", QUESTION, None)]


async def test_the_thread_id_is_committed_before_any_chunk_arrives(store, sse_server, vera):
    sse_server.faults = [Stall(0)]
    stream = vera.ask(QUESTION, key="k")
    writing = asyncio.create_task(stream.into(store, check=False))
    while not (sse_server.requests and rows(store, "results")[0]["thread_id"]):
        await asyncio.sleep(0.01)
    await stream.aclose()
    await writing
    assert (await vera.ask(QUESTION, key="k").into(store)).text == sse_server.answers[0].text
    assert methods(sse_server) == ["POST", "GET"]


async def test_after_a_crash_before_the_headers_it_is_asked_again_only_on_request(store, sse_server, vera, tmp_path):
    def keep_the_store_as_it_is_now(request):
        with sqlite3.connect(store) as source, sqlite3.connect(crashed) as copy:
            source.backup(copy)

    crashed = str(tmp_path / "crashed.sqlite")
    sse_server.faults = keep_the_store_as_it_is_now
    await vera.ask(QUESTION, key="k").into(store)
    sse_server.faults = None

    for _ in range(2):
        with pytest.raises(ssepipe.Incomplete):
            await vera.ask(QUESTION, key="k").into(crashed)
    assert methods(sse_server) == ["POST"]
    assert (await vera.ask(QUESTION, key="k", again=True).into(crashed)).status == "completed"
    assert methods(sse_server) == ["POST", "POST"]


async def test_a_question_that_may_have_been_taken_is_not_sent_again(store, sse_server, vera):
    sse_server.faults = [Hangup()]
    for _ in range(2):
        assert not (await vera.ask(QUESTION, key="k").into(store, check=False)).status.whole
    assert methods(sse_server) == ["POST"]


@pytest.mark.parametrize("status", [401, 429])
async def test_a_question_that_was_surely_not_taken_is_sent_by_the_rerun(status, store, sse_server, vera):
    sse_server.faults = Refuse(status, retry_after=0)
    await vera.ask(QUESTION, key="k").into(store, check=False)
    assert [row["status"] for row in rows(store, "results")] == ["failed"]
    sse_server.faults = None
    await vera.ask(QUESTION, key="k").into(store)
    assert [(row["status"], row["error"]) for row in rows(store, "results")] == [("completed", None)]


async def test_asking_again_withdraws_the_answer_that_could_not_be_fetched(target, sse_server, vera):
    lost = answer(sources(paper(1, "Lost")), cite("First.", 1), "More.")
    sse_server.add_answer(lost, answer(sources(paper(2, "Kept")), cite("Second.", 2)))
    await break_off(sse_server, vera.ask(QUESTION, key="k"), target, frames=7)
    sse_server.faults = [Refuse(204)]
    partial = await vera.ask(QUESTION, key="k").into(target, check=False)
    assert (partial.status, partial.text, len(sse_server.answers)) == ("incomplete", "First.", 1)

    result = await vera.ask(QUESTION, key="k", again=True).into(target)
    assert (result.text, result.thread_id) == ("Second.", sse_server.answers[1].thread_id)
    assert [row["title"] for table in ("sources", "citations") for row in rows(target, table)] == ["Kept"] * 2
    assert [chunk["type"] for chunk in logged(target, "k")].index("ssepipe-withdrawal") == 7
    assert ssepipe.load(target, "k") == result == await vera.ask(QUESTION, key="k", again=True).into(target)
    assert len(sse_server.answers) == 2


async def test_a_failed_answer_stays_failed_until_it_is_asked_again(store, sse_server, vera):
    sse_server.add_answer([{"type": "start"}, {"type": "error", "errorText": "overloaded"}], answer("Fine."))
    for _ in range(2):
        with pytest.raises(ssepipe.Failed, match="overloaded"):
            await vera.ask(QUESTION, key="k").into(store)
    assert methods(sse_server) == ["POST"]
    assert (await vera.ask(QUESTION, key="k", again=True).into(store)).text == "Fine."
    assert ssepipe.load(store, "k").status == "completed"


async def test_attaching_after_a_cursor_does_not_block_the_whole_run(store, sse_server, novo):
    tail = await novo.run("run_sample", after=30).into(store, check=False)
    assert (tail.status, ssepipe.load(store, tail.stream_id).status) == ("incomplete", "incomplete")
    await novo.run("run_sample").into(store)
    sent = sse_server.transcript("run_sample").chunks
    assert (logged(store, "run_sample"), logged(store, tail.stream_id)) == (sent, sent[31:])


async def test_the_stored_history_wins_over_a_later_cursor(store, sse_server, novo):
    await break_off(sse_server, novo.run("run_sample"), store, frames=10)
    assert (await novo.run("run_sample", after=30).into(store)).status == "completed"
    assert logged(store, "run_sample") == sse_server.transcript("run_sample").chunks


async def test_a_tail_does_not_count_the_cost_of_its_run_twice(store, novo):
    await novo.run("run_sample", after=30).into(store, check=False)
    whole = await novo.run("run_sample").into(store)
    assert sum(row["cost_cents"] or 0 for row in rows(store, "results")) == whole.usage.cost_cents


async def test_workers_are_streams_of_their_own_and_cost_nothing_twice(store, sse_server, novo):
    whole = await novo.run("run_sample").into(store)
    for ref, transcript in sse_server.transcript("run_sample").workers.items():
        await novo.worker("run_sample", ref).into(store)
        assert logged(store, f"run_sample/{ref}") == transcript.chunks
    assert sum(row["cost_cents"] or 0 for row in rows(store, "results")) == whole.usage.cost_cents


async def test_a_crash_between_the_last_chunk_and_the_result_is_made_good(kind, new_target, novo, monkeypatch):
    crashed, undisturbed = new_target(kind), new_target(kind)
    with monkeypatch.context() as patch:
        patch.setattr(OpenStream, "add_result", lambda *_: None)
        await novo.run("run_sample").into(crashed)
    assert [row["status"] for row in rows(crashed, "results")] == ["incomplete"] * (kind != "jsonl")
    for target in (crashed, undisturbed):
        await novo.run("run_sample").into(target)
    assert tables(crashed) == tables(undisturbed)


async def test_a_store_that_catches_up_with_a_finished_one_gets_its_result(store, new_target, sse_server, novo):
    await break_off(sse_server, novo.run("run_sample"), behind := new_target("sqlite"), frames=10)
    await novo.run("run_sample").into(store)
    await novo.run("run_sample").into(store, behind)
    assert tables(behind) == tables(store)


async def test_a_run_under_several_names_is_counted_once(target, sse_server, novo):
    def counted():
        return [sum(row[name] or 0 for row in rows(target, "results")) for name in ("cost_cents", "output_tokens")]

    usage = (await novo.run("run_sample").result()).usage
    await break_off(sse_server, novo.run("run_sample", key="part"), target, frames=-2)
    assert 0 < counted()[0] <= usage.cost_cents
    await asyncio.gather(*(novo.run("run_sample", key=key).into(target) for key in "ab"))
    assert counted() == [usage.cost_cents, usage.output_tokens]
    for key in ("run_sample", "part", "a"):
        assert (await novo.run("run_sample", key=key).into(target)).usage == usage
        assert counted() == [usage.cost_cents, usage.output_tokens]


async def test_a_posted_run_that_is_attached_to_is_counted_once(store, sse_server, novo):
    body = wire(*sse_server.transcript("run_sample").chunks, first_id=0)
    async with serving(lambda *_: Reply(body, headers={"Novo-Run-Id": "run_sample"})) as (url, _):
        started = await ssepipe.Novo(API_KEY, url).post("/v1/runs", {}).into(store)
    await novo.run(started.run_id).into(store)
    costs = {row["stream_id"]: row["cost_cents"] for row in rows(store, "results")}
    assert costs == {started.stream_id: started.usage.cost_cents, "run_sample": None}


async def test_an_earlier_set_stands_until_the_resumed_stream_stops(target, sse_server, novo):
    await break_off(sse_server, novo.run("run_sample"), target, frames=40)
    before = rows(target, "results"), rows(target, "tool_calls")
    assert before[0][0]["text"]
    sse_server.faults = [Stall(frames=1)]
    stream = novo.run("run_sample")
    writing = asyncio.create_task(stream.into(target, check=False))
    while len(rows(target, "chunks")) == 40:
        await asyncio.sleep(0.02)
    assert (rows(target, "results"), rows(target, "tool_calls")) == before
    await stream.aclose()
    await writing


async def test_stores_whose_logs_differ_are_not_spliced(store, new_target, sse_server, vera):
    def dose(*deltas):
        return [{"type": "start"}, {"type": "start-step"}, *text_block(*deltas), {"type": "finish"}]

    # They differ only before the last chunk that both hold.
    sse_server.add_answer(dose("Take 5", " mg", " daily"), dose("Take 50", " mg", " weekly"))
    await vera.ask(QUESTION, key="k").into(store)
    await break_off(sse_server, vera.ask(QUESTION, key="k"), other := new_target("sqlite"), frames=5)
    before = tables(store), tables(other)
    with pytest.raises(ssepipe.UsageError, match="different logs"):
        await vera.ask(QUESTION, key="k").into(store, other)
    assert (tables(store), tables(other)) == before


@pytest.mark.parametrize("first", ["subscriber", "iterator", "another store"])
async def test_a_store_that_comes_a_loop_turn_late_is_resumed_from(first, store, new_target, sse_server, vera):
    async def iterate():
        return [chunk async for chunk in stream]

    stored = await vera.ask(QUESTION, key="k").into(store)
    stream = vera.ask(QUESTION, key="k")
    if first == "subscriber":
        stream.subscribe(lambda _: None)
    others = {"subscriber": list, "iterator": lambda: [iterate()], "another store": lambda: [stream.into(other)]}
    other = new_target("sqlite")
    *_, result = await asyncio.gather(*others[first](), asyncio.wait_for(stream.into(store), 30))
    assert (result, methods(sse_server)) == (stored, ["POST"])


async def test_a_store_that_comes_after_the_request_keeps_its_answer(store, sse_server, vera):
    await vera.ask(QUESTION, key="k").into(store)
    before, sse_server.faults = tables(store), [Stall(0, seconds=0.2)]
    stream = vera.ask(QUESTION, key="k")
    await stream.connected()
    with pytest.raises(ssepipe.SinkError, match="too late"):
        await stream.into(store)
    assert tables(store) == before


async def test_a_kept_answer_does_not_replace_an_earlier_one(store, vera):
    await vera.ask(QUESTION, key="k").into(store)
    before, stream = tables(store), vera.ask(QUESTION, key="k", keep_chunks=True)
    await stream.result()
    with pytest.raises(ssepipe.SinkError, match="earlier answer"):
        await stream.into(store)
    assert tables(store) == before


async def test_a_refused_key_leaves_the_other_sinks_usable(store, new_target, vera):
    first = await vera.ask(QUESTION, key="k").into(store)
    with pytest.raises(ssepipe.UsageError):
        await vera.ask("Is it safe?", key="k").into(store, other := new_target("sqlite"))
    assert rows(other, "results") == []
    assert await vera.ask(QUESTION, key="k").into(store, other) == first == ssepipe.load(other, "k")


async def test_a_store_that_is_named_twice_is_written_once(store, sse_server, novo):
    await asyncio.wait_for(novo.run("run_sample").into(ssepipe.sinks.SQLite(store), store, f"sqlite:///{store}"), 30)
    assert logged(store, "run_sample") == sse_server.transcript("run_sample").chunks
