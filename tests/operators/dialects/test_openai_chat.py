from functools import partial

import pytest
from support import model_events
from support.model_events import DONE, calls, claims, reasoning, tokens, turn
from support.raw_server import RawServer, whole

from ssepipe import OpenAIChat, UsageError, load, replay

read = partial(model_events.read, "openai-chat")


def chunk(finish=None, *, top=(), index=0, **delta):
    return {"id": "c1", "choices": [{"index": index, "delta": delta, "finish_reason": finish}], **dict(top)}


def call(arguments, name=None, **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


HELLO = [chunk(role="assistant", content=""), chunk(content="Hel"), chunk(content="lo")]
STOP = chunk("stop")


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ([STOP, DONE], "completed"),
        ([STOP], "completed"),
        ([DONE], "completed"),
        ([STOP, STOP, DONE], "completed"),
        ([chunk(""), DONE], "completed"),
        ([], "incomplete"),
        ([chunk("")], "incomplete"),
        ([chunk("length"), DONE], "incomplete"),
        ([chunk("length"), STOP, DONE], "incomplete"),
        ([chunk("never_heard_of"), DONE], "incomplete"),
        ([chunk("stop", index=1)], "incomplete"),
        ([chunk("content_filter"), DONE], "declined"),
        ([chunk("error"), DONE], "failed"),
        ([chunk("insufficient_system_resource"), DONE], "failed"),
        ([b'event: error\ndata: {"message": "Busy"}\n\n', DONE], "failed"),
        ([{"error": {"message": "Busy", "code": 503}}, DONE], "failed"),
        ([{"error": "Busy"}, DONE], "failed"),
        ([{"object": "error", "message": "Busy"}, DONE], "failed"),
        ([chunk("length"), chunk(top={"error": {"message": "Busy"}}), DONE], "failed"),
        ([chunk(content="", top={"error": {"message": "Busy"}}), DONE], "failed"),
        ([b'error: {"code": 500, "message": "Busy"}\n\n', DONE], "failed"),
        ([b'{"error": {"message": "Busy"}}\n', DONE], "failed"),
    ],
)
async def test_endings(ending, status):
    result = await read(*HELLO, *ending)
    assert (result.status, result.text) == (status, "Hello")


async def test_an_error_keeps_its_message_and_code():
    result = await read(*HELLO, {"error": {"message": "Busy", "type": "server_error", "code": "overloaded"}})
    assert "Busy" in result.error
    assert result.info.error_code == "overloaded"


async def test_a_bare_done_is_no_answer():
    assert not (await read(DONE)).status.whole
    assert not (await read(HELLO[0], DONE)).status.whole


async def test_text_after_the_finish_reason_needs_an_end_of_its_own():
    events = [*HELLO, STOP, chunk(content="!")]
    assert (await read(*events)).status == "incomplete"
    result = await read(*events, DONE)
    assert (result.status, result.text) == ("completed", "Hello!")


async def test_a_refusal_is_declined():
    result = await read(chunk(refusal="I will "), chunk(refusal="not."), STOP, DONE)
    assert (result.status, result.text) == ("declined", "I will not.")
    assert turn(OpenAIChat, result) == [{"role": "assistant", "content": "", "refusal": "I will not."}]


async def test_only_the_first_choice_is_the_answer():
    result = await read(*HELLO, chunk(content="Bye", index=1), chunk("length", index=1), chunk(content="!"), STOP)
    assert (result.status, result.text) == ("completed", "Hello!")


@pytest.mark.parametrize("first", [HELLO, HELLO[1:2], [*HELLO, STOP], [*HELLO, STOP, DONE]])
async def test_another_answer_is_not_spliced_on(first):
    other = [chunk(content=word, top={"id": "c2"}) for word in ("", "Good", "bye")]
    assert (await read(*first, *other, chunk("stop", top={"id": "c2"}), DONE)).status == "incomplete"


async def test_ids_may_be_empty_or_change_with_every_chunk():
    rotating = [chunk(content=word, top={"id": word}) for word in "abc"]
    result = await read({"id": "", "object": "", "choices": []}, *rotating, chunk("stop", top={"id": "stub"}))
    assert (result.status, result.text) == ("completed", "abc")


@pytest.mark.parametrize("broken", [chunk(content=5), chunk(7), {"choices": {}}, chunk(tool_calls=["f"])])
async def test_a_mistyped_field_is_an_error(broken):
    result = await read(*HELLO, broken, STOP, DONE)
    assert (result.status, result.text) == ("failed", "Hello")
    assert "event 4" in result.error


@pytest.mark.parametrize(
    "delta",
    [
        {"reasoning_content": "Hm."},
        {"reasoning": "Hm.", "content": ""},
        {"reasoning": "Hm.", "reasoning_content": "Hm."},
        {"reasoning": "Hm.", "reasoning_details": [{"type": "reasoning.text", "text": "Hm.", "index": 0}]},
        {"reasoning_details": [{"type": "reasoning.summary", "summary": "Hm."}]},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}]},
    ],
)
async def test_reasoning_is_read_once_from_any_field(delta):
    result = await read(chunk(**delta), chunk(content=[{"type": "text", "text": "Yes"}]), STOP)
    assert (reasoning(result), result.text) == ("Hm.", "Yes")


@pytest.mark.parametrize(
    "deltas",
    [
        [call('{"a":', "f", index=0, id="x"), call("", "g", index=1, id="y"), call("1}", index=0)],
        [call('{"a":', "f", index=1, id="x"), call("1}", "f", index=1), call("null", "g", index=2, id="y")],
        [call('{"a":', "f", index=0, id="x"), call("1}", "", index=0, id=""), call("{}", "g", index=0, id="y")],
        [call('{"a":', "f", id="x"), call("1}"), call("{}", "g", id="y")],
        [call('{"a":', "f", id="x"), call("{}", "g", id="y"), call("1}", id="x")],
        [call('{"a":1}', "f"), call("{}", "g")],
        [call('{"a":1}', "f", index=0, id="x"), call("{}", "g", index=1, id="x")],
        [call('{"a"', index=0, id="x"), call(":1}", "f", index=0), call({}, "g", index=1)],
    ],
)
async def test_tool_deltas_find_their_calls(deltas):
    result = await read(*deltas, chunk("tool_calls"), DONE)
    assert result.status == "completed"
    assert calls(result) == [("f", "input-available", {"a": 1}), ("g", "input-available", {})]


@pytest.mark.parametrize(
    ("arguments", "ending"),
    [('{"mg": 1', chunk("length")), ('{"mg": 1', chunk("tool_calls")), ('{"mg": 1', DONE), ("", chunk("length"))],
)
async def test_cut_arguments_never_look_whole(arguments, ending):
    result = await read(call("{}", "f", index=0, id="x"), call(arguments, "g", index=1, id="y"), ending)
    assert result.status == "incomplete"
    assert calls(result) == [("f", "input-available", {}), ("g", "output-error", arguments)]
    with pytest.raises(UsageError, match="whole tool calls"):
        turn(OpenAIChat, result)


async def test_arguments_without_their_call_are_a_gap():
    assert (await read(call("1}", index=0), chunk("tool_calls"), DONE)).status == "incomplete"


async def test_the_turn_keeps_reasoning_and_signatures():
    detail = {"type": "reasoning.text", "index": 0}
    result = await read(
        chunk(reasoning_details=[detail | {"text": "H", "signature": ""}]),
        chunk(reasoning_details=[detail | {"text": "m."}]),
        call('{"a":1}', "f", index=3, id="x", extra_content={"google": {"thought_signature": "t"}}),
        chunk(reasoning_details=[detail | {"signature": "s"}]),
        STOP,
    )
    function = {"id": "x", "type": "function", "function": {"name": "f", "arguments": '{"a":1}'}}
    assert result.finish_reason == "tool-calls"
    assert turn(OpenAIChat, result) == [
        {
            "role": "assistant",
            "content": None,
            "reasoning_details": [detail | {"text": "Hm.", "signature": "s"}],
            "tool_calls": [function | {"extra_content": {"google": {"thought_signature": "t"}}}],
        }
    ]


async def test_numbered_markers_cite_the_sentence_before_them():
    top = {
        "citations": ["https://a.test", "https://b.test"],
        "search_results": [{"url": "https://b.test", "title": "B"}],
    }
    text = ["Hi. Owls hunt[", "1][2]. Use `row[1]`. Bats fly.[2] No such[9]."]
    result = await read(*(chunk(content=piece, top=top) for piece in text), chunk("stop", top=top), STOP)
    assert result.text == "".join(text)
    assert claims(result) == [("Owls hunt", top["citations"]), ("Bats fly.", ["https://b.test"])]
    assert [source.title for source in result.sources] == [None, "B"]


async def test_annotations_with_and_without_spans():
    def nested(url, start, end):
        return {"type": "url_citation", "url_citation": {"url": url, "start_index": start, "end_index": end}}

    annotations = [nested("https://a.test", 0, 0), {"url": "https://b.test"}, nested("https://c.test", 4, 14)]
    result = await read(chunk(annotations=annotations), chunk(content="Hi. Owls hunt."), STOP)
    assert claims(result) == [("Owls hunt.", ["https://c.test"])]
    assert [source.url for source in result.sources] == ["https://a.test", "https://b.test", "https://c.test"]


@pytest.mark.parametrize(("written", "total"), [(30, 40), (10, 40)], ids=["reasoning included", "reasoning apart"])
@pytest.mark.parametrize("wrap", [lambda usage: {"usage": usage}, lambda usage: {"x_groq": {"usage": usage}}])
async def test_the_last_usage_wins(written, total, wrap):
    usage = {"prompt_tokens": 10, "completion_tokens": written, "total_tokens": total}
    usage |= {"prompt_tokens_details": {"cached_tokens": 4}, "completion_tokens_details": {"reasoning_tokens": 20}}
    early = chunk(content="!", top={"usage": {"prompt_tokens": 10, "completion_tokens": 1}})
    result = await read(*HELLO, early, STOP, {"choices": [], **wrap(usage)}, DONE)
    assert (tokens(result), result.usage.raw) == ((10, 30, 4, 20), usage)


async def test_usage_beside_text_is_read():
    result = await read(*HELLO, chunk(content="!", top={"usage": {"completion_tokens": 3}}), DONE)
    assert result.usage.output_tokens == 3


@pytest.mark.parametrize(
    ("first", "status"),
    [
        (chunk(content=" take it"), "incomplete"),
        (chunk(content=". Take it"), "incomplete"),
        (chunk(content="ake it", top={"obfuscation": "x"}), "incomplete"),
        (STOP, "incomplete"),
        (chunk(content="Take it"), "completed"),
        (chunk(role="assistant", content=" take it"), "completed"),
    ],
)
async def test_a_capture_that_shows_itself_to_be_a_tail(first, status):
    assert (await read(first, STOP, DONE)).status == status


EACH_WITH_A_ROLE = [chunk(role="assistant", content=text) for text in ("He", "l", "lo")]


@pytest.mark.parametrize(
    ("first", "second"), [(HELLO, HELLO), (HELLO, EACH_WITH_A_ROLE), ([*EACH_WITH_A_ROLE, STOP], EACH_WITH_A_ROLE)]
)
async def test_an_answer_with_the_same_id_is_not_spliced_on(first, second):
    result = await read(*first, *second, STOP, DONE)
    assert (result.status, result.text) == ("incomplete", "Hello")


async def test_the_response_to_our_own_question_needs_no_role(tmp_path):
    with RawServer(whole(model_events.sse(chunk(content=" Hi"), *HELLO, STOP, DONE))) as server:
        stream = OpenAIChat("small", base_url=server.url).ask("Why?", key="k")
        result = await stream.into(tmp_path / "a.sqlite", tmp_path / "a.sse")
    replayed = await replay(tmp_path / "a.sse").result()
    assert result.text == replayed.text == load(tmp_path / "a.sqlite", "k").text == " HiHello"
    assert load(tmp_path / "a.sqlite", "k").status == "completed"
