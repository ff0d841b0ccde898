"""The `Result` does not depend on where connections are cut, nor on who consumes the stream."""

import asyncio
import io
import sqlite3
import tempfile
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.offline import cut, result_of
from support.scripted import DONE, Reply, frame, replying, serving, text_block, wire

import ssepipe
from ssepipe.testing import answer, cite, novo, paper, run, sources, tool

MARKED = f"<guideline>{cite('Weigh 🌱 first', 1)}</guideline>. K<3 is low.{cite('', 2)} {cite('Made up', 9)}"
CITED = wire(*answer(sources(paper(1)), text_block(*cut(MARKED, range(0, 200, 7))), sources(paper(2)))) + DONE
RUN = run(
    text_block(*"One ", "\ud83c", "\udf31", id="t"),
    tool("read", {}, "found"),
    text_block(*"Gone", id="t", closed=False),
    novo("model-step-restart", supersededTextIds=["t"]),
    text_block(*" two", id="t"),
)
RETRY = ssepipe.Retry(max_delay=0.001, attempts=20)
CUTS = st.lists(st.tuples(st.integers(0), st.sampled_from(["cut", "clean"]), st.integers(0, 9)), max_size=6)


def read(reply, open_stream, iterate):
    async def main():
        async with serving(reply) as (url, _):
            stream = open_stream(url)
            if iterate:
                [chunk async for chunk in stream]
            return await stream.result()

    return asyncio.run(main())


@given(st.lists(st.integers(0)))
def test_reads(points):
    assert result_of(cut(CITED, points), "vera") == result_of(CITED, "vera")


@settings(max_examples=60)
@given(CUTS, st.booleans())
def test_a_replay_from_the_start(cuts, iterate):
    def reply(n, _):
        return Reply(CITED[: cuts[n][0] % len(CITED)], end=cuts[n][1]) if n < len(cuts) else Reply(CITED)

    result = read(reply, lambda url: ssepipe.Vera("key", url, retry=RETRY).ask("?"), iterate)
    assert result == result_of(CITED, "vera")
    assert (result.text, len(result.citations)) == ("Weigh 🌱 first. K<3 is low. Made up", 2)


@settings(max_examples=60)
@given(CUTS, st.booleans())
def test_a_resume_after_the_cursor(cuts, iterate):
    def reply(n, headers):
        at, end, overlap = cuts[n] if n < len(cuts) else (-1, "clean", 0)
        first = max(int(headers.get("last-event-id", -1)) + 1 - overlap, 0)
        body = wire(*RUN[first:], first_id=first)
        return Reply(body[: at % (len(body) + 1)], end=end)

    result = read(reply, lambda url: ssepipe.Novo("key", url, retry=RETRY).run("run_1"), iterate)
    assert result == result_of(wire(*RUN, first_id=0), "novo")
    assert result.text == "One 🌱 two"


PLAIN_DELTAS = st.fixed_dictionaries({"type": st.just("text-delta"), "id": st.just("a"), "delta": st.text(max_size=3)})
DELTAS = PLAIN_DELTAS | st.fixed_dictionaries(
    {"type": st.sampled_from(["text-delta", "text-delta", "reasoning-delta"]), "id": st.sampled_from(["a", ""])}
    | {"delta": st.sampled_from(["x", "y", "\ud83c", "\udf31", "z" * 500, 1])},
    optional={"providerMetadata": st.sampled_from([None, {"p": {}}]), "more": st.just(1)},
)


@given(st.lists(st.tuples(DELTAS, st.none() | st.integers(0, 12))))
def test_joining_deltas_changes_nothing(numbered):
    body = b"".join(frame(chunk, cursor) for chunk, cursor in numbered) + frame(novo("terminal", status="completed"))

    async def main():
        async with serving(lambda *_: Reply(body)) as (url, _):
            return await ssepipe.Novo("key", url).run("run_1").result(check=False)

    joined, single = asyncio.run(main()), result_of(body, "novo")
    assert joined == single
    assert str(single.error).removeprefix("None") in str(joined.error)


@pytest.mark.parametrize("dialect", ["novo", "vera", "ai-sdk-numbered"])
@pytest.mark.parametrize("id_of", [lambda at: None, int, "0{}".format, "x{}".format, lambda at: at % 4])
@settings(max_examples=8)
@given(deltas=st.lists(DELTAS, min_size=6))
def test_a_store_gets_each_of_the_joined_deltas(dialect, id_of, deltas):
    body = b"".join(frame(chunk, id_of(at)) for at, chunk in enumerate(deltas)) + DONE

    async def stored(**options):
        with tempfile.TemporaryDirectory() as folder:
            stream = ssepipe.replay(io.BytesIO(body), dialect, **options)
            result = await stream.into(target := f"{folder}/runs.sqlite", check=False)
            with closing(sqlite3.connect(target)) as db:
                return result, db.execute("SELECT seq, cursor, type, payload, event_id FROM chunks").fetchall()

    assert asyncio.run(stored()) == asyncio.run(stored(keep_chunks=True))


async def test_a_last_delta_without_an_id_does_not_cost_the_position():
    opening = wire(novo("run-meta"), *text_block(*"abc", closed=False), first_id=1)
    rest = wire(novo("terminal", status="completed"), first_id=6)
    first = Reply(opening + frame({"type": "text-delta", "id": "text-1", "delta": "-"}), end="cut")
    async with replying(first, Reply(rest)) as (url, requests):
        result = await ssepipe.Novo("key", url, retry=RETRY).run("run_1").result()
    assert (result.text, requests[1][2]["last-event-id"]) == ("abc-", "5")


async def test_replays_that_differ_but_get_further_are_progress():
    def reply(n, _):
        chunks = answer(text_block(*str(n) * 10 * (n + 1)))
        rest = wire(*chunks[5:-4])  # in a read of its own, whose deltas are joined
        return Reply(wire(*chunks) + DONE) if n == 5 else Reply(wire(*chunks[:5]), later=rest, pause=0.02, end="cut")

    async with serving(reply) as (url, _):
        result = await ssepipe.Vera("key", url, retry=ssepipe.Retry(max_delay=0.001, attempts=2)).ask("?").result()
    assert result.text == "5" * 60
