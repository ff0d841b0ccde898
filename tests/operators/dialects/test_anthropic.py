from functools import partial

import pytest
from support import model_events
from support.model_events import calls, claims, reasoning, tokens, turn

from ssepipe import Anthropic

read = partial(model_events.read, "anthropic")


def start(message_id="m1", **usage):
    return {"type": "message_start", "message": {"id": message_id, "content": [], "usage": usage}}


def block(index, fields, *deltas):
    return [
        {"type": "content_block_start", "index": index, "content_block": fields},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def text(index, words, *citations):
    cited = [{"type": "citations_delta", "citation": citation} for citation in citations]
    return block(index, {"type": "text", "text": ""}, *cited, {"type": "text_delta", "text": words})


def tool(index, arguments, kind="tool_use"):
    fields = {"type": kind, "id": f"t{index}", "name": "f", "input": {}}
    return block(index, fields, {"type": "input_json_delta", "partial_json": arguments})


def end(reason="end_turn", **usage):
    return [{"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}, {"type": "message_stop"}]


HELLO = [start(), {"type": "ping"}, *text(0, "Hello")]


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        (end(), "completed"),
        (end("stop_sequence"), "completed"),
        ([{"type": "something_new"}, *end()], "completed"),
        ([], "incomplete"),
        (end()[1:], "incomplete"),
        (end("max_tokens"), "incomplete"),
        (end("pause_turn"), "incomplete"),
        (end("never_heard_of"), "incomplete"),
        (end("refusal"), "declined"),
        (end("schema_enforcement_failed"), "failed"),
        ([b'event: error\ndata: {"type":"error","error":{"type":"overloaded_error","message":"Busy"}}\n\n'], "failed"),
        ([start("m2"), *text(0, "Bye"), *end()], "incomplete"),
        ([*end(), *text(1, "Bye")], "incomplete"),
        ([*end(), start("m2"), *text(0, "Bye"), *end()], "incomplete"),
    ],
)
async def test_endings(ending, status):
    result = await read(*HELLO, *ending)
    assert (result.status, result.text) == (status, "Hello")


async def test_a_repeated_start_is_harmless():
    assert (await read(start(), *HELLO, *end())).status == "completed"


@pytest.mark.parametrize("events", [text(1, "take it."), text(0, "take it.")[1:], [start(), *text(0, "take it.")[1:]]])
async def test_a_tail_is_incomplete(events):
    result = await read(*events, *end())
    assert (result.status, result.text) == ("incomplete", "take it.")


async def test_mistyped_text_is_an_error():
    assert (await read(start(), *text(0, 5), *end())).status == "failed"


async def test_a_claim_is_its_whole_block():
    page = {"type": "web_search_result_location", "url": "https://a.test", "title": "A", "cited_text": "Other words"}
    document = {"type": "char_location", "document_index": 1, "start_char_index": 3, "end_char_index": 9}
    result = await read(start(), *text(0, "Sí: "), *text(1, "owls hunt", page, document, page), *text(2, "."), *end())
    assert result.text == "Sí: owls hunt."
    assert claims(result) == [("owls hunt", ["https://a.test", "Document 2"])]
    assert turn(Anthropic, result)[0]["content"][1] == {
        "type": "text",
        "text": "owls hunt",
        "citations": [page, document, page],
    }


async def test_calls_with_and_without_arguments():
    result = await read(start(), *tool(0, ""), *tool(1, '{"a": 1}'), *tool(2, ""), *end("tool_use"))
    assert result.status == "completed"
    assert calls(result) == [("f", "input-available", arguments) for arguments in ({}, {"a": 1}, {})]


@pytest.mark.parametrize("events", [tool(0, '{"mg": 1'), tool(0, '{"mg": 1')[:-1], tool(0, "")])
async def test_cut_arguments_never_look_whole(events):
    result = await read(start(), *events, *end("max_tokens"))
    assert (result.status, result.tool_calls[0].state) == ("incomplete", "output-error")


async def test_calls_that_failed_their_schema_must_not_run():
    result = await read(start(), *tool(0, '{"a": 1}'), *end("schema_enforcement_failed"))
    assert [call.state for call in result.tool_calls] == ["output-error"]


async def test_a_paused_turn_goes_back_unchanged():
    found = {"type": "web_search_tool_result", "tool_use_id": "t2"}
    found["content"] = [{"type": "web_search_result", "url": "https://a.test", "title": "A", "encrypted_content": "e"}]
    redacted = {"type": "redacted_thinking", "data": "secret"}
    thinking = [{"type": "thinking_delta", "thinking": "Hm."}, {"type": "signature_delta", "signature": "s"}]
    result = await read(
        start(),
        *block(0, {"type": "thinking", "thinking": "", "signature": ""}, *thinking),
        *block(1, redacted),
        *tool(2, '{"q": 1}', "server_tool_use"),
        *tool(3, "", "server_tool_use"),
        *block(4, found),
        *block(5, {"type": "compaction", "content": None}, {"type": "compaction_delta", "content": "So far"}),
        *end("pause_turn"),
    )
    assert (result.finish_reason, reasoning(result)) == ("pause_turn", "Hm.")
    assert (result.tool_calls[0].output, [s.title for s in result.sources]) == (found["content"], ["A"])
    assert turn(Anthropic, result)[0]["content"] == [
        {"type": "thinking", "thinking": "Hm.", "signature": "s"},
        redacted,
        {"type": "server_tool_use", "id": "t2", "name": "f", "input": {"q": 1}},
        {"type": "server_tool_use", "id": "t3", "name": "f", "input": {}},
        found,
        {"type": "compaction", "content": "So far"},
    ]


async def test_input_tokens_include_cached_ones():
    opening = start(input_tokens=3, cache_read_input_tokens=40, cache_creation_input_tokens=500, output_tokens=1)
    result = await read(opening, *text(0, "Hi"), *end(output_tokens=9, input_tokens=None))
    assert (tokens(result), result.usage.raw["input_tokens"]) == ((543, 9, 40, None), 3)
