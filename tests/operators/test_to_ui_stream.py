"""The AI SDK's own chat client reads what `to_ui_stream` writes."""

import json
import socket
import subprocess

import attrs
import pytest
import reactivex
from hypothesis import given, settings
from hypothesis import strategies as st
from reactivex import operators as rx
from support.paths import ROOT
from support.raw_server import QUICK
from support.ui_messages import assert_shows, citations_of, text_of

import ssepipe
from ssepipe import operators as op
from ssepipe.operators.chunks import TextDelta
from ssepipe.testing import Cut, DifferentReplay, Refuse, answer, cite, novo, paper, run, sources, text, tool

STEP = [{"type": "finish-step"}, {"type": "start-step"}]


@pytest.fixture(scope="module")
def read(node):
    """Gives what the client makes of a body. Unless `messages` are held, a resumed chat must make the same of it."""
    command = [node, ROOT / "tests/e2e/peers/ai_bodies.mjs"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as client:

        def read(body, **held):
            print(json.dumps({"body": body.decode(), **held}), file=client.stdin, flush=True)
            seen = json.loads(client.stdout.readline())
            assert held or seen["sent"] == seen["resumed"]
            assert len(seen["sent"]["messages"]) <= 1
            return next(iter(seen["sent"]["messages"]), None), seen["sent"]["error"], seen["toolCalls"]

        yield read


async def written(stream, **options):
    body = b"".join([data async for data in stream.pipe(op.to_ui_stream(**options))])
    return body, await stream.result(check=False)


def of_script(script, dialect):
    frames = [b"id: %d\ndata: %b\n\n" % (at, json.dumps(chunk).encode()) for at, chunk in enumerate(script)]
    return ssepipe.Stream.of_chunks(reactivex.of(*frames).pipe(op.frame(), op.decode(dialect), op.dedupe_by_cursor()))


def flat(pieces):
    return [chunk for piece in pieces for chunk in (piece if isinstance(piece, list) else [piece])]


ASKS = {
    "vera": lambda: ssepipe.Vera().ask("Dose? [invented] [withheld]"),
    "handout": lambda: ssepipe.Vera().ask("Dose?", tools="patientHandout"),
    "calculator": lambda: ssepipe.Vera().ask("Dose?", tools="medcalc"),
    "declined": lambda: ssepipe.Vera().ask("[stop]"),
    "failed": lambda: ssepipe.Vera().ask("[error]"),
    "cancelled": lambda: ssepipe.Vera().ask("[abort]"),
    "novo": lambda: ssepipe.Novo().run("run_sample"),
    "troubled": lambda: ssepipe.Novo().run("run_troubled"),
    "stock": lambda: ssepipe.AiSdk().ask("Hello"),
    "approval": lambda: ssepipe.AiSdk().ask("[approval]"),
    "chat": lambda: ssepipe.OpenAIChat("m").ask("Hello"),
    "responses": lambda: ssepipe.OpenAIResponses("m").ask("Hello"),
    "anthropic": lambda: ssepipe.Anthropic("m").ask("Hello"),
    "gemini": lambda: ssepipe.Gemini("m").ask("Hello"),
    "model's tool": lambda: ssepipe.Anthropic("m").ask("[tool]"),
    "too long": lambda: ssepipe.Gemini("m").ask("[length]"),
}


@pytest.mark.parametrize("ask", ASKS.values(), ids=ASKS)
async def test_the_final_message_shows_the_result(read, sse_server, ask):
    body, result = await written(ask())
    message, error, _ = read(body)
    assert_shows(message, result)
    assert (error is None) == result.status.whole


async def test_a_stock_answer_keeps_its_steps(read, sse_server):
    body, result = await written(ssepipe.AiSdk().ask("Hello"))
    assert [part["type"] for part in result.message.parts].count("step-start") > 1
    assert read(body)[0] == result.message.to_dict()


async def test_a_tool_of_the_browser_is_called_once(read, sse_server):
    sse_server.add_answer(answer(tool("search", {}, {"hits": 1}, id="a"), STEP, tool("confirm", {}, id="b")))
    assert read((await written(ssepipe.AiSdk().ask("Hello")))[0])[2] == ["a", "b"]


async def test_a_continued_message_has_each_part_once(read, sse_server):
    chat = ssepipe.AiSdk().chat()
    await chat.ask("[approval]").result()
    stream = chat.respond(True, keep_chunks=True)
    held = stream.info.message
    body, result = await written(stream, continues=held["id"])
    assert_shows(read(body, messages=[held])[0], result)
    assert_shows(read((await written(stream))[0])[0], result)


async def test_a_replay_that_differs_leaves_nothing_of_the_draft(read, sse_server):
    sse_server.faults = [Cut(0.9), DifferentReplay()]
    body, result = await written(ssepipe.Vera().ask("Dose?"))
    assert sse_server.answers[0].drafts
    assert_shows(read(body)[0], result)


async def test_a_fallback_replaces_steps_sources_and_metadata(read, sse_server):
    source = {"type": "source-url", "sourceId": "draft", "url": "https://example.com/draft"}
    metadata = {"type": "message-metadata", "messageMetadata": {"note": "draft"}}
    broken = answer("draft", source, metadata, STEP, tool("draft", {}, {}), STEP, "draft")[:-3]
    second = ssepipe.Vera().ask("Dose?")
    pipeline = of_script(broken, "ai-sdk").pipe(rx.catch(second), op.to_ui_stream())
    message, error, _ = read(b"".join([data async for data in pipeline]))
    assert_shows(message, await second.result())
    assert error is None
    assert "draft" not in json.dumps(message)


async def test_late_sources_and_wide_characters(read, sse_server):
    first, second = text(f"😀 Take {cite('😀 rest', 5, 6)}. ", id="a"), text(cite("Drink", 6), id="b")
    sse_server.add_answer(answer(first, second, sources(paper(5, "One"), paper(6, "Two"))))
    body, _ = await written(ssepipe.Vera().ask("Dose?"))
    assert citations_of(read(body)[0]) == [("😀 rest", "5"), ("😀 rest", "6"), ("Drink", "6")]


async def test_words_that_an_operator_removed_or_vera_withholds_are_not_sent(sse_server):
    thought = [{"type": "reasoning-start", "id": "r"}, {"type": "reasoning-delta", "id": "r", "delta": "secret"}]
    sse_server.add_answer(
        answer(sources(paper(5, "One")), thought, f"Ask {cite('the secret', 5)} and {cite('rest', 5)}.")
    )
    blank = rx.map(lambda c: attrs.evolve(c, delta=c.delta.replace("secret", "x")) if type(c) is TextDelta else c)
    body = b"".join([data async for data in ssepipe.Vera().ask("Dose?").pipe(blank, op.to_ui_stream())])
    assert b"secret" not in body
    assert body.count(b'"startIndex"') == 1
    assert b"reset-step" not in body


async def test_a_refusal_is_an_error_without_a_message(read, sse_server):
    sse_server.faults = Refuse(401)
    message, error, _ = read((await written(ssepipe.Vera().ask("Dose?")))[0])
    assert (message, error) == (None, "the answer failed (UNAUTHORIZED)")


async def test_an_error_names_no_host(read, sse_server):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        body, result = await written(ssepipe.Vera(base_url=url, retry=QUICK).ask("Dose?"))
    assert "127.0.0.1" in result.error
    assert read(body)[1] == "the answer failed"


@pytest.mark.parametrize(
    ("ask", "expected"),
    [
        (ASKS["troubled"], "the answer failed (budget_exceeded)"),
        (lambda: of_script([{"type": "start"}, {"type": "error", "errorText": "Busy."}], "ai-sdk"), "Busy."),
    ],
)
async def test_an_error_has_the_services_own_words_or_code(read, sse_server, ask, expected):
    assert read((await written(ask()))[0])[1] == expected


@pytest.mark.parametrize("between", [[], STEP], ids=["within the step", "after its end"])
async def test_many_restarts_cost_no_more_than_their_steps(read, between):
    restart = novo("model-step-restart", supersededTextIds=["0"])
    step = flat([text("draft", id="0"), between, restart, text("kept " * 20, id="0"), STEP])
    (short, _), (body, result) = [await written(of_script(run(step * times), "novo")) for times in (50, 200)]
    assert len(body) < 4 * len(short)
    assert body.count(b"draft") == short.count(b"draft") < 10
    assert result.text.count("kept") == 20 * 200
    assert_shows(read(body)[0], result)
    assert body.index(b"data-novo-terminal") > body.rindex(b"kept")


async def test_what_the_client_would_stop_at_is_left_out(read):
    odd = [
        {"type": "brand-new"},
        {"type": "source-url", "sourceId": 7, "url": None, "title": 3},
        {"type": "source-document", "sourceId": "d", "mediaType": "a/b"},
        {"type": "data-x", "id": 5, "data": {"__proto__": 1, "constructor": {"prototype": 1, "a": 2}}},
        {"type": "tool-output-available", "toolCallId": "unknown", "output": 1, "preliminary": "no"},
        {"type": "tool-approval-response", "approvalId": "unknown", "approved": True},
        {"type": "tool-input-delta", "toolCallId": "other", "inputTextDelta": "{"},
        {"type": "text-start", "id": "t", "providerMetadata": {"flat": 1}},
        {"type": "text-delta", "id": "t", "delta": "Whole."},
        {"type": "text-end", "id": "t", "citations": [{"source": "none"}]},
    ]
    body, _ = await written(of_script(answer(odd), "ai-sdk"))
    message, error, _ = read(body)
    assert (text_of(message), error) == ("Whole.", "the answer is incomplete")


async def test_the_sdks_own_cases_keep_their_parts(read, tmp_path):
    def parts(message):
        kept = [part for part in message["parts"] if part["type"] != "step-start"]
        return [
            {name: part.get(name) for name in ("type", "text", "state", "output", "data", "approval")} for part in kept
        ]

    for line in (ROOT / "tests/e2e/conformance/message-cases.jsonl").read_text().split("\n")[:-1]:
        case = json.loads(line)
        (tmp_path / "case.sse").write_bytes(case["sse"].encode())
        body, result = await written(ssepipe.replay(tmp_path / "case.sse", dialect="ai-sdk"))
        message, error, _ = read(body)
        assert parts(message) == parts(result.message.to_dict()), case["name"]
        assert (error is None) == result.status.whole, case["name"]


IDS = st.sampled_from(["0", "1"])
PIECES = st.one_of(
    st.builds(lambda id, words: text(words, id=id), IDS, st.text("ab😀", min_size=1, max_size=3)),
    st.builds(lambda id: text("open", id=id)[:-1], IDS),
    st.builds(lambda id: {"type": "text-delta", "id": id, "delta": "more"}, IDS),
    st.builds(lambda id, n: tool("f", {"n": n}, id=f"c{id}"), IDS, st.integers(0, 9)),
    st.builds(
        lambda id, n: {"type": "tool-output-available", "toolCallId": f"c{id}", "output": n}, IDS, st.integers(0, 9)
    ),
    st.builds(lambda id: {"type": "tool-input-start", "toolCallId": f"c{id}", "toolName": "f"}, IDS),
    st.builds(lambda id: {"type": "tool-input-delta", "toolCallId": f"c{id}", "inputTextDelta": "[1"}, IDS),
    st.builds(lambda id: {"type": "source-url", "sourceId": id.hex, "url": "https://example.com"}, st.uuids()),
    st.builds(lambda id: novo("model-step-restart", supersededTextIds=[id]), IDS),
    st.builds(lambda id: novo("model-step-restart", supersededToolCallIds=[f"c{id}"]), IDS),
    st.sampled_from([STEP, {"type": "reset-step"}]),
)


@settings(max_examples=200)
@given(pieces=st.lists(PIECES, max_size=14), earlier=st.sampled_from([0, 10]))
def test_any_run_with_restarts(read, pieces, earlier):
    restarts = [text("draft", id="0"), novo("model-step-restart", supersededTextIds=["0"])] * earlier
    body, result = ssepipe.wait(written(of_script(run(flat(restarts + pieces)), "novo")))
    message, error, _ = read(body)
    assert_shows(message, result)
    assert (error is None) == result.status.whole
