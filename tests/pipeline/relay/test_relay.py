"""A relay's readers, as the bytes that they get. What the stock client makes of such bytes is tested with it."""

import asyncio
import itertools
import json
import logging
import re
import sys
import tracemalloc

import attrs
import pytest
import reactivex
from reactivex import operators as rx
from support.cancelling import WHOM, at_every_step
from support.raw_server import QUICK

import ssepipe
from ssepipe import operators as op
from ssepipe.operators.chunks import TextDelta
from ssepipe.testing import Cut, DifferentReplay, Refuse, Stall, answer, cite, paper, run, sources, text

SHOUT = rx.map(lambda chunk: attrs.evolve(chunk, delta=chunk.delta.upper()) if type(chunk) is TextDelta else chunk)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "runs.sqlite"


async def body_of(reader):
    return b"".join([data async for data in reader])


def chunks_in(body):
    return [json.loads(data) for data in re.findall(rb"^data: (\{.*)$", body, re.MULTILINE)]


def text_in(body):
    standing = itertools.takewhile(lambda chunk: chunk["type"] != "reset-step", reversed(chunks_in(body)))
    return "".join(reversed([chunk["delta"] for chunk in standing if chunk["type"] == "text-delta"]))


def error_in(body):
    return chunks_in(body)[-1].get("errorText")


def last_id(body):
    return re.findall(rb"^id: (.*)$", body, re.MULTILINE)[-1].decode()


async def until_text(reader):
    body = b""
    while not text_in(body):
        body += await anext(reader)
    return body


async def test_early_late_and_foreign_readers_get_the_same_of_one_request(sse_server, target):
    sse_server.pace, vera = 0.002, ssepipe.Vera()
    async with ssepipe.Relay(target) as relay, ssepipe.Relay(target) as other:
        assert {each.start(vera.ask("Dose?", key="q")) for each in (relay, relay, other)} == {"q"}
        bodies = await asyncio.gather(*(body_of(each.attach("q")) for each in (relay, relay, other)))
        assert (await relay.find("q")).status == "completed"
        bodies.append(await body_of(relay.attach(relay.start(vera.ask("Dose?", key="q")))))
    assert len(set(bodies)) == len(sse_server.requests) == 1
    assert (text_in(bodies[0]), error_in(bodies[0])) == (sse_server.answers[0].text, None)


@pytest.mark.parametrize(
    "ask",
    [
        lambda: ssepipe.Vera().ask("Dose? [withheld] [invented]", keep_chunks=True),
        lambda: ssepipe.Vera().ask("[stop]", keep_chunks=True),
        lambda: ssepipe.Vera().ask("[error]", keep_chunks=True),
        lambda: ssepipe.Novo().run("run_sample", keep_chunks=True),
        lambda: ssepipe.Novo().run("run_troubled", keep_chunks=True),
        lambda: ssepipe.AiSdk().ask("Hello", keep_chunks=True),
        lambda: ssepipe.OpenAIChat("m").ask("Hello", keep_chunks=True),
        lambda: ssepipe.OpenAIResponses("m").ask("[tool]", keep_chunks=True),
        lambda: ssepipe.Anthropic("m").ask("[length]", keep_chunks=True),
        lambda: ssepipe.Gemini("m").ask("Hello", keep_chunks=True),
    ],
)
@pytest.mark.parametrize("piped", [False, True])
async def test_it_sends_what_the_operator_writes(sse_server, store, ask, piped):
    sse_server.pace, stream = 0.001, ask()
    source = stream.pipe(rx.filter(bool)) if piped else stream
    async with ssepipe.Relay(store) as relay:
        body = await body_of(relay.attach(relay.start(source)))
    assert chunks_in(body) == chunks_in(await body_of(source.pipe(op.to_ui_stream())))


async def test_a_reader_goes_on_after_any_event_in_another_process(sse_server, store):
    sse_server.add_answer(answer("One. ", text("Two", " and three.", id="b")))
    sse_server.faults = [Cut(0.8), DifferentReplay()]
    async with ssepipe.Relay(store) as relay, ssepipe.Relay(store) as other:
        whole = await body_of(relay.attach(relay.start(ssepipe.Vera().ask("Dose?", key="q"))))
        assert b"reset-step" in whole
        heads = [whole[: found.end()] for found in re.finditer(b"\n\n", whole)]
        rests = await asyncio.gather(*(body_of(other.attach("q", last_id(head))) for head in heads))
        assert {head + rest for head, rest in zip(heads, rests, strict=True)} == {whole}
        assert [await other.has_events("q", last_id(head)) for head in heads[-2:]] == [True, False]
        for unknown in ["0-0", "7", "9" * 14 + "-1", "é\n"]:
            assert await body_of(other.attach("q", unknown)) == b'data: {"type":"reset-step"}\n\n' + whole


async def test_a_frozen_reader_holds_up_nobody_and_readers_hold_no_copies(sse_server, store):
    sse_server.add_run("run_1", run(text(*["word " * 2000] * 400)))
    async with ssepipe.Relay(store) as relay:
        frozen = relay.attach(relay.start(ssepipe.Novo().run("run_1")))
        first = await anext(frozen)
        whole = await body_of(relay.attach("run_1"))
        assert (await relay.find("run_1")).status == "completed"
        assert first + await body_of(frozen) == whole

        readers = [relay.attach("run_1") for _ in range(100)]
        tracemalloc.start()
        await asyncio.gather(*map(anext, readers))
        async for _ in readers[0]:
            pass
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        await asyncio.gather(*(reader.aclose() for reader in readers))
    assert held < 5 * len(whole)


async def test_the_answer_is_stored_when_all_readers_have_left(sse_server, store):
    sse_server.pace = 0.005
    async with ssepipe.Relay(store, grace=60) as relay:
        reader = relay.attach(relay.start(ssepipe.Vera().ask("Dose?", key="q")))
        await anext(reader)
        await reader.aclose()
    assert ssepipe.load(store, "q").status == "completed"


async def test_keepalives_then_a_shutdown_then_another_relay_goes_on(sse_server, store):
    sse_server.faults = [Stall(0.6)]
    async with ssepipe.Relay(store, keepalive=0.05, grace=0) as relay:
        reader = relay.attach(relay.start(ssepipe.Novo().run("run_sample")))
        body = await until_text(reader)
        while not body.endswith(b": keepalive\n\n"):
            body += await anext(reader)
        assert (await relay.find("run_sample")).status is None
    assert error_in(body + await body_of(reader))
    assert ssepipe.load(store, "run_sample").info.error_code == "stopped"
    async with ssepipe.Relay(store) as relay:
        body += await body_of(relay.attach(relay.start(ssepipe.Novo().run("run_sample")), last_id(body)))
    assert (text_in(body), error_in(body)) == (sse_server.transcript("run_sample").text, None)


async def test_a_pipeline_is_stored_and_served_as_it_came_out(sse_server, store):
    sse_server.add_answer(answer("quiet words"))
    async with ssepipe.Relay(store) as relay:
        for _ in range(2):
            body = await body_of(relay.attach(relay.start(ssepipe.Vera().ask("Dose?", key="q").pipe(SHOUT))))
            assert (text_in(body), error_in(body)) == ("QUIET WORDS", None)
    assert (len(sse_server.requests), ssepipe.load(store, "q").text) == (1, "QUIET WORDS")


async def test_redacted_words_reach_neither_readers_nor_the_store(sse_server, store):
    claim = cite("MRN-1234 needs rest", 5)
    sse_server.add_answer(answer(text(claim[:21], claim[21:], "."), sources(paper(5, "A trial"))))
    stream = ssepipe.Vera().ask("Is MRN-1234 well?", key="q").pipe(op.redact(r"MRN-\d+", "[id]"))
    async with ssepipe.Relay(store) as relay:
        body = await body_of(relay.attach(relay.start(stream)))
    assert (text_in(body), error_in(body)) == ("[id] needs rest.", None)
    [cited] = [citation for chunk in chunks_in(body) for citation in chunk.get("citations", ())]
    assert (cited["startIndex"], cited["endIndex"]) == (0, len("[id] needs rest"))
    assert b"MRN" not in body + b"".join(file.read_bytes() for file in store.parent.iterdir() if file.is_file())


@pytest.mark.slow
async def test_readers_hear_of_a_writer_that_was_killed(sse_server, store):
    sse_server.faults = Stall(0.6)
    program = f"import ssepipe; ssepipe.wait(ssepipe.Novo().run('run_sample').into({str(store)!r}))"
    writer = await asyncio.create_subprocess_exec(sys.executable, "-c", program)
    async with ssepipe.Relay(store) as relay:
        while not await relay.has_events("run_sample"):
            await asyncio.sleep(0.05)
        await until_text(reader := relay.attach("run_sample"))
        writer.kill()
        await writer.wait()
        assert error_in(await body_of(reader)) == "the answer is incomplete"


async def test_what_a_key_holds_is_not_served_for_another_request(sse_server, store, caplog):
    vera = ssepipe.Vera()
    async with ssepipe.Relay(store) as relay:
        first = relay.attach(relay.start(vera.ask("Dose?", key="q")))
        with pytest.raises(ssepipe.UsageError, match="another request"):
            relay.start(vera.ask("Another?", key="q"))
        await body_of(first)
    for other in (vera.ask("Another?", key="q"), vera.ask("Dose?", key="q").pipe(SHOUT)):
        async with ssepipe.Relay(store) as relay:
            assert [c["type"] for c in chunks_in(await body_of(relay.attach(relay.start(other))))] == ["error"]
    assert caplog.text.count("could not serve it") == 2


async def test_a_refusal_is_an_error_and_a_later_start_asks_again(sse_server, store):
    sse_server.faults = [Refuse(401)]
    async with ssepipe.Relay(store) as relay:
        for refused in (True, False):
            body = await body_of(relay.attach(relay.start(ssepipe.Vera().ask("Dose?", key="q"))))
            assert ("UNAUTHORIZED" in (error_in(body) or ""), bool(text_in(body))) == (refused, not refused)


async def test_an_unknown_stream_and_a_broken_store(sse_server, store, caplog):
    caplog.set_level(logging.WARNING)
    async with ssepipe.Relay(store) as relay:
        assert not await relay.has_events("none")
        assert error_in(await body_of(relay.attach("none"))) == "the answer is not available"
    store.write_text("not a database" * 100)
    async with ssepipe.Relay(store) as relay:
        body = await body_of(relay.attach(relay.start(ssepipe.Vera().ask("Dose?"))))
    assert (error_in(body), sse_server.requests) == ("the answer is not available", [])
    assert "could not store it" in caplog.text


async def test_a_dialect_of_ones_own_must_be_named(sse_server, store):
    client = ssepipe.AiSdk()
    client.dialect = attrs.evolve(client.dialect, name="own")
    async with ssepipe.Relay(store) as relay, ssepipe.Relay(store, dialects=[client.dialect]) as knowing:
        with pytest.raises(ssepipe.UsageError, match="dialects="):
            relay.start(client.ask("Hello"))
        assert text_in(await body_of(knowing.attach(knowing.start(client.ask("Hi"))))) == sse_server.answers[0].text


async def test_wrong_uses(sse_server, store):
    with pytest.raises(ssepipe.UsageError, match="needs a store"):
        ssepipe.Relay(store.with_suffix(".csv"))
    with pytest.raises(ssepipe.UsageError, match="async with"):
        ssepipe.Relay(store).start(ssepipe.Novo().run("run_sample"))
    async with ssepipe.Relay(store) as relay:
        with pytest.raises(ssepipe.UsageError, match="after="):
            relay.start(ssepipe.Novo().run("run_sample", after=3))


@pytest.mark.slow
@pytest.mark.parametrize("whom", WHOM)
def test_cancelled_at_every_await(sse_server, store, whom):
    sse_server.add_run("run_1", run("One."))
    keys = []

    def stream():
        return ssepipe.Novo(retry=QUICK).run("run_1", key=keys[-1])

    async def work():
        keys.append(f"key{len(keys)}")
        async with ssepipe.Relay(store) as relay:
            return await body_of(relay.attach(relay.start(stream())))

    for body in at_every_step(work, whom):
        assert body is None or error_in(body) or text_in(body) == "One."
        ssepipe.wait(sse_server.until_idle())
        assert ssepipe.wait(stream().into(store), timeout=20).text == "One."


async def test_what_it_sent_of_a_run_can_be_read_without_naming_a_dialect(sse_server, store, tmp_path):
    async with ssepipe.Relay(store) as relay:
        body = await body_of(relay.attach(relay.start(ssepipe.Novo().run("run_sample"))))
    (capture := tmp_path / "relayed.sse").write_bytes(body)
    composed = ssepipe.Stream.of_chunks(reactivex.just(body).pipe(op.frame(), op.decode(), op.dedupe_by_cursor()))
    for stream in (ssepipe.replay(capture), composed):
        assert (await stream.result()).text == sse_server.transcript("run_sample").text
