"""Stock operators that do not change the items change neither the `Result` nor the stored rows."""

import asyncio
import contextlib
import sqlite3
import tempfile
from pathlib import Path

import pytest
import reactivex as rx
from hypothesis import given, settings
from hypothesis import strategies as st
from reactivex import operators as ops
from reactivex.scheduler import ImmediateScheduler, NewThreadScheduler
from reactivex.scheduler.eventloop import AsyncIOThreadSafeScheduler
from support.scripted import API_KEY, DONE, Reply, serving, text_block, wire

import ssepipe
from ssepipe import operators as op
from ssepipe.bridge.source import produced_by
from ssepipe.testing import cite, paper, sources


def on_loop():
    return AsyncIOThreadSafeScheduler(asyncio.get_running_loop())


async def same(item):
    return item


# Each is made anew for each use, on the running loop.
OPERATORS = {
    "map": lambda: ops.map(lambda item: item),
    "filter": lambda: ops.filter(lambda item: True),
    "scan": lambda: ops.scan(lambda _, item: item),
    "take": lambda: ops.take(10**9),
    "timeout": lambda: ops.timeout(600.0),
    "catch": lambda: ops.catch(lambda error, _: rx.throw(error)),
    "retry": lambda: ops.retry(1),
    "concat": lambda: ops.concat(rx.empty()),
    "merge": lambda: ops.merge(rx.empty()),
    "amb": lambda: ops.amb(rx.never()),
    "defer": lambda: lambda source: rx.defer(lambda _: source),
    "share": ops.share,
    "replay": lambda: rx.compose(ops.replay(), ops.ref_count()),
    "materialize": lambda: rx.compose(ops.materialize(), ops.dematerialize()),
    "flat_map": lambda: ops.flat_map(lambda item: rx.just(item, ImmediateScheduler())),
    "map_async": lambda: op.map_async(same),
    "observe_on": lambda: ops.observe_on(on_loop()),
    "observe_on a thread": lambda: ops.observe_on(NewThreadScheduler()),
    "subscribe_on": lambda: ops.subscribe_on(on_loop()),
    # Rx's `delay`, `buffer` and `flat_map` drop what they hold on an error, so it goes through them as an item.
    "delay": lambda: rx.compose(ops.materialize(), ops.delay(0.002), ops.dematerialize()),
    "buffer": lambda: rx.compose(
        ops.materialize(), ops.buffer_with_count(3), ops.concat_map(rx.from_iterable), ops.dematerialize()
    ),
}
DROP_ITEMS_ON_ERROR = {
    "bare flat_map": lambda: ops.flat_map(rx.just),
    "bare delay": lambda: ops.delay(0.002),
    "bare buffer": lambda: rx.compose(ops.buffer_with_count(3), ops.flat_map(rx.from_iterable)),
}

START, FINISH, STEP = {"type": "start", "messageId": "m1"}, {"type": "finish"}, {"type": "start-step"}
KNOWN = sources(paper(1))
TEXT = text_block("Do ", cite("rest", 1)[:9], cite("rest", 1)[9:], cite(" and walk.", 9))
META = {"type": "data-novo-run-meta", "data": {"runId": "run_1", "status": "running"}}
TERMINAL = {"type": "data-novo-terminal", "data": {"status": "completed"}}
USAGE = {"type": "data-novo-usage", "data": {"costCents": 3}}


def tool(name, **input):
    return {"type": "tool-input-available", "toolCallId": f"{name}-1", "toolName": name, "input": input}


def whole(*chunks):
    return Reply(wire(START, STEP, *chunks, FINISH) + DONE)


CUT = Reply(wire(START, STEP, *text_block("Avoid ", closed=False)), end="cut")
# The client, its replies, and the status that they must give.
ANSWERS = {
    "cited": ("vera", [whole(*TEXT, KNOWN)], "completed"),
    "handout": ("vera", [whole(KNOWN, tool("patientHandout", content=cite("Rest", 1)))], "completed"),
    "declined": ("vera", [whole(tool("stop"))], "declined"),
    "replaced": ("vera", [CUT, whole(KNOWN, *TEXT)], "completed"),
    "cut": ("vera", [CUT, Reply(status=204)], "incomplete"),
    "failed": ("vera", [Reply(CUT.body + wire({"type": "error", "errorText": "busy"}))], "failed"),
    "refused": ("vera", [Reply(b'{"code": "BAD_KEY"}', 401)], "failed"),
    "run": ("novo", [Reply(wire(META, STEP, *TEXT, tool("read"), USAGE, TERMINAL, first_id=0))], "completed"),
}


async def read(answer, chain, store):
    client, replies, _ = ANSWERS[answer]
    async with serving(lambda n, _: replies[n]) as (url, _), asyncio.timeout(30):
        retry = ssepipe.Retry(first_delay=0.001)
        if client == "vera":
            stream = ssepipe.Vera(API_KEY, url, retry=retry).ask("Dose?", key="run_1", labels={"ward": "A"})
        else:
            stream = ssepipe.Novo(API_KEY, url, retry=retry).run("run_1")
        if chain:
            stream = stream.pipe(*((OPERATORS | DROP_ITEMS_ON_ERROR)[name]() for name in chain))
        return await (stream.into(store, check=False) if store else stream.pipe(op.assemble(check=False)))


def rows(store):
    """The tables that derive from the `Result`, without their times."""
    with contextlib.closing(sqlite3.connect(store)) as connection:
        connection.row_factory = sqlite3.Row
        return {
            table: [
                {name: value for name, value in dict(row).items() if not name.endswith(("_at", "_seconds"))}
                for row in connection.execute(f"select * from {table}")
            ]
            for table in ("results", "citations", "sources", "tool_calls", "misses")
        }


def facts(result):
    return result, result.error, result.info.ids, result.info.question, dict(result.info.labels), result.stream_id


async def compare(answer, chain):
    with tempfile.TemporaryDirectory() as folder:
        plain_store, store = Path(folder, "plain.sqlite"), Path(folder, "piped.sqlite")
        plain = await read(answer, [], plain_store)
        assert plain.status == ANSWERS[answer][2]
        assert facts(await read(answer, chain, None)) == facts(plain)
        assert facts(await read(answer, chain, store)) == facts(plain)
        assert rows(store) == rows(plain_store)
        assert ssepipe.load(store, "run_1") == ssepipe.load(plain_store, "run_1")


@settings(max_examples=60)
@given(st.sampled_from(sorted(ANSWERS)), st.lists(st.sampled_from(sorted(OPERATORS)), min_size=1, max_size=4))
def test_any_chain_gives_the_plain_streams_result_and_rows(answer, chain):
    asyncio.run(compare(answer, chain))


@pytest.mark.parametrize("name", DROP_ITEMS_ON_ERROR)
async def test_operators_that_drop_items_on_an_error_keep_a_whole_answer_and_never_pass_a_cut_one(name):
    await compare("cited", [name])
    assert (await read("cut", [name], None)).status == "incomplete"


async def items_read_ahead(operator):
    """How far a source of 3,000 items gets while its consumer has taken one."""
    produced = []

    async def produce(emit, context):
        while len(produced) < 3000:
            await context.gate.wait()
            produced.append(None)
            emit([len(produced)])
            await asyncio.sleep(0)

    async with contextlib.aclosing(ssepipe.iterate(operator(produced_by(produce)))) as items:
        await anext(items)
        for _ in range(4000):
            await asyncio.sleep(0)
    return len(produced)


@pytest.mark.parametrize("name", sorted(OPERATORS.keys() - {"observe_on a thread", "delay"}))
async def test_backpressure_passes_as_the_docs_say(name):
    assert (await items_read_ahead(OPERATORS[name]()) < 3000) == (name != "subscribe_on")


async def test_a_timer_closes_a_stream_that_has_no_first_token():
    async with serving(lambda *_: Reply(wire(START, STEP), end="silent")) as (url, _):
        stream = ssepipe.Vera(API_KEY, url).ask("Dose?")
        too_slow = rx.timer(0.05).take_until(stream.filter(lambda chunk: isinstance(chunk, ssepipe.TextDelta)))
        with pytest.raises(ssepipe.Incomplete):
            await stream.take_until(too_slow).pipe(op.assemble())
