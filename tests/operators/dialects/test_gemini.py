from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import model_events
from support.model_events import calls, claims, reasoning, sse, tokens, turn
from support.offline import collect, cut

from ssepipe import Gemini, Limits
from ssepipe import operators as op
from ssepipe.operators.dialects.models.bare_json import frame_bare_json

read = partial(model_events.read, "gemini")
ERROR = (
    b'{\r\n  "error": {\r\n    "code": 503,\r\n    "message": "Busy",\r\n    "status": "UNAVAILABLE"\r\n  }\r\n}\r\n'
)


def event(*parts, finish=None, top=(), **fields):
    content = {"parts": [{"text": part} if isinstance(part, str) else part for part in parts]}
    return {"candidates": [{"content": content, "finishReason": finish, **fields}], "responseId": "r1", **dict(top)}


def grounding(urls, *supports):
    return {
        "groundingChunks": [{"web": {"uri": url}} for url in urls],
        "groundingSupports": [{"segment": segment, "groundingChunkIndices": at} for segment, at in supports],
    }


STOP = event(finish="STOP")


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ([STOP], "completed"),
        ([STOP, {"usageMetadata": {"promptTokenCount": 1}}], "completed"),
        ([], "incomplete"),
        ([event(finish="STOP", index=1)], "incomplete"),
        ([STOP, event({"functionCall": {"name": "f"}})], "incomplete"),
        ([event(finish="MAX_TOKENS")], "incomplete"),
        ([event(finish="NEVER_HEARD_OF")], "incomplete"),
        ([event("Bye", finish="STOP", top={"responseId": "r2"})], "incomplete"),
        ([{"candidates": [{"finishReason": "RECITATION"}]}], "declined"),
        ([event(finish="MALFORMED_FUNCTION_CALL")], "failed"),
        ([{"error": {"code": 500, "message": "Busy"}}], "failed"),
        ([STOP, ERROR], "failed"),
        ([STOP, ERROR[:30]], "failed"),
    ],
)
async def test_endings(ending, status):
    result = await read(event("Hello"), *ending)
    assert (result.status, result.text) == (status, "Hello")


async def test_a_blocked_prompt_is_declined():
    assert (await read({"promptFeedback": {"blockReason": "OTHER"}})).status == "declined"


async def test_the_answer_may_follow_a_first_stop():
    events = [event("One", finish="STOP"), event(" two")]
    assert (await read(*events)).status == "incomplete"
    result = await read(*events, STOP)
    assert (result.status, result.text) == ("completed", "One two")


@given(st.lists(st.integers(0, 400), max_size=12))
def test_a_bare_error_is_found_however_the_reads_fall(points):
    before = sse(event("{not\n{this"))
    reads, error = collect(cut(before + ERROR, points), frame_bare_json(Limits()))
    frames = [frame for frame in b"".join(reads).split(b"\n\n") if frame]
    assert error is None
    assert frames == [before.strip(), b'data: {"error":{"code":503,"message":"Busy","status":"UNAVAILABLE"}}']


async def test_offsets_count_bytes_of_the_text_without_thoughts():
    supports = [({"endIndex": 11}, [0]), ({"startIndex": 12, "endIndex": 22}, [0, 1, 7])]
    metadata = grounding(["https://a.test", "https://b.test"], *supports)
    last = event(" Été 🌞", finish="STOP", groundingMetadata=metadata)
    result = await read(event({"text": "Hm.", "thought": True}), event("It is 21°."), last, last | STOP)
    assert reasoning(result) == "Hm."
    assert claims(result) == [("It is 21°.", ["https://a.test"]), ("Été 🌞", ["https://a.test", "https://b.test"])]


async def test_a_segments_text_overrules_its_offsets():
    supports = [({"endIndex": 9, "text": "Bats fly."}, [0]), ({"endIndex": 4, "text": "Absent"}, [0])]
    result = await read(
        event("Hi. Bats fly.", finish="STOP", groundingMetadata=grounding(["https://a.test"], *supports))
    )
    assert claims(result) == [("Bats fly.", ["https://a.test"])]


@pytest.mark.parametrize("later", [["https://b.test"], ["https://a.test", "https://b.test"]])
async def test_grounding_chunks_accumulate(later):
    result = await read(
        event("One.", groundingMetadata=grounding(["https://a.test"], ({"endIndex": 4}, [0]))),
        event("Two.", finish="STOP", groundingMetadata=grounding(later, ({"startIndex": 4, "endIndex": 8}, [1]))),
    )
    assert claims(result) == [("One.", ["https://a.test"]), ("Two.", ["https://b.test"])]


def streamed(*arguments):
    pieces = [{"functionCall": {"partialArgs": [argument], "willContinue": True}} for argument in arguments]
    return [event({"functionCall": {"name": "f", "willContinue": True}}), *map(event, pieces)]


async def test_arguments_may_stream_by_path():
    events = streamed(
        {"jsonPath": "$.city", "stringValue": "Os", "willContinue": True},
        {"jsonPath": "$.city", "stringValue": "lo"},
        {"jsonPath": "$.days[0].high", "numberValue": 3},
        {"jsonPath": "$.days[1]", "nullValue": None},
        {"jsonPath": "$['a.b']", "boolValue": False},
    )
    result = await read(*events, event({"functionCall": {}}, finish="STOP"))
    assert calls(result) == [("f", "input-available", {"city": "Oslo", "days": [{"high": 3}, None], "a.b": False})]
    unfinished = await read(*events, STOP)
    assert (unfinished.status, unfinished.tool_calls[0].state) == ("incomplete", "output-error")


@pytest.mark.parametrize("path", ["$.a[999999]", "$[0]", "a", "$"])
async def test_a_path_that_does_not_fit_is_an_error(path):
    assert (await read(*streamed({"jsonPath": path, "numberValue": 1}), STOP)).status == "failed"


async def test_the_turn_keeps_signatures_and_makes_up_no_ids():
    parts = [
        {"text": "Hm.", "thought": True},
        {"executableCode": {"code": "print(1)"}, "thoughtSignature": "a"},
        {"codeExecutionResult": {"output": "1"}},
        {"text": "One."},
        {"functionCall": {"name": "f", "args": {"a": 1}}, "thoughtSignature": "b"},
        {"functionCall": {"name": "f", "args": {"a": 2}}},
        {"text": "", "thoughtSignature": "c"},
    ]
    result = await read(*map(event, parts), STOP)
    assert [call.input for call in result.tool_calls] == [{"code": "print(1)"}, {"a": 1}, {"a": 2}]
    assert result.finish_reason == "tool-calls"
    assert turn(Gemini, result) == [{"role": "model", "parts": parts}]


async def test_output_tokens_include_thoughts():
    counts = {"prompt": 10, "toolUsePrompt": 200, "cachedContent": 4, "candidates": 5, "thoughts": 30}
    usage = {"usageMetadata": {f"{name}TokenCount": count for name, count in counts.items()}}
    assert tokens(await read(event("Hi", finish="STOP", top=usage))) == (210, 35, 4, 30)


def test_a_pipeline_of_your_own_sees_an_error_outside_the_grammar():
    stop = {"candidates": [{"content": {"parts": [{"text": "Take"}]}, "finishReason": "STOP"}]}
    body = model_events.sse(stop, b'{\n "error": {"message": "Busy"}\n}\n')
    (result,), _ = collect([body], op.frame(), op.decode("gemini"), op.assemble(check=False))
    assert (result.status, result.text) == ("failed", "Take")


async def test_a_capture_that_starts_inside_a_sentence_is_a_tail():
    result = await read({"candidates": [{"content": {"parts": [{"text": " take it."}]}, "finishReason": "STOP"}]})
    assert (result.status, result.finish_reason, result.text) == ("incomplete", "missing-beginning", " take it.")
