from functools import partial

import pytest
from support import model_events
from support.model_events import DONE, calls, claims, reasoning, tokens, turn

from ssepipe import OpenAIResponses

read = partial(model_events.read, "openai-responses")


def event(kind, **fields):
    return {"type": f"response.{kind}", **fields}


def message(text, *annotations):
    content = [{"type": "output_text", "text": text, "annotations": list(annotations)}]
    return {"type": "message", "id": "msg", "role": "assistant", "content": content}


def added(item, index=0):
    return event("output_item.added", output_index=index, item=item)


def done(item, index=0):
    return event("output_item.done", output_index=index, item=item)


def delta(text, kind="output_text", index=0):
    return event(f"{kind}.delta", output_index=index, delta=text)


def end(status="completed", **response):
    return event(status, response={"id": "r1", "status": status, "output": [], **response})


def numbered(*events):
    return [each | {"sequence_number": number} for number, each in enumerate(events)]


CREATED = event("created", response={"id": "r1"})
OPENED = [CREATED, added({"type": "message", "id": "msg", "content": []})]
HELLO = [*OPENED, delta("Hel"), delta("lo"), done(message("Hello"))]
CALL = {"type": "function_call", "id": "fc", "call_id": "call_9", "name": "f", "arguments": ""}


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ([end()], "completed"),
        ([end(output=[message("Hello")]), DONE], "completed"),
        ([end(output=[message("Hello") | {"id": "rotated"}])], "completed"),
        ([], "incomplete"),
        ([DONE], "incomplete"),
        ([end("incomplete")], "incomplete"),
        ([event("completed", response={"status": "incomplete"})], "incomplete"),
        ([end("incomplete", incomplete_details={"reason": "max_output_tokens"})], "incomplete"),
        ([end("incomplete", incomplete_details={"reason": "content_filter"})], "declined"),
        ([end("cancelled")], "cancelled"),
        ([end("failed")], "failed"),
        ([{"type": "error", "code": "server_error", "message": "Busy"}], "failed"),
        ([{"type": "error", "error": {"message": "Busy"}}, end("failed", error={"message": "Busy"})], "failed"),
    ],
)
async def test_endings(ending, status):
    result = await read(*HELLO, *ending)
    assert (result.status, result.text) == (status, "Hello")


async def test_a_refusal_is_declined():
    result = await read(*OPENED, delta("No.", "refusal"), end())
    assert (result.status, result.text) == ("declined", "No.")


async def test_a_tail_is_incomplete():
    assert (await read(*HELLO[1:], end())).status == "incomplete"


async def test_another_response_is_not_spliced_on():
    other = numbered(event("created", response={"id": "r2"}), OPENED[1], delta("Good"), delta("bye"), end())
    result = await read(*numbered(*HELLO[:3]), *other)
    assert (result.status, result.text) == ("incomplete", "Hel")


async def test_repeated_sequence_numbers_are_dropped():
    events = numbered(*HELLO, end())
    result = await read(*events[:4], *events)
    assert (result.status, result.text) == ("completed", "Hello")


@pytest.mark.parametrize(
    "final", [[done(message("Do not take it.")), end()], [end(output=[message("Do not take it.")])]]
)
async def test_deltas_are_checked_against_the_final_text(final):
    whole = await read(*OPENED, delta("Do "), *final)
    assert (whole.status, whole.text) == ("completed", "Do not take it.")
    assert (await read(*OPENED, delta("Do "), delta("take it."), *final)).status == "incomplete"


async def test_items_are_found_by_id_where_there_is_no_index():
    def by_id(each, item_id):
        return {**each, "output_index": None, "item_id": item_id}

    thought = {"type": "reasoning", "id": "rs", "summary": []}
    result = await read(
        CREATED,
        *(by_id(added(item), None) for item in (thought, message(""))),
        by_id(delta("Hm.", "reasoning_text"), "rs"),
        by_id(delta("Hi"), "msg"),
        end(output=[thought, message("Hi")]),
    )
    assert (result.status, reasoning(result), result.text) == ("completed", "Hm.", "Hi")


async def test_cut_arguments_never_look_whole():
    cut = CALL | {"arguments": '{"mg": 1', "status": "incomplete"}
    result = await read(
        CREATED, added(CALL), delta('{"mg": 1', "function_call_arguments"), done(cut), end("incomplete")
    )
    assert calls(result) == [("f", "output-error", '{"mg": 1')]
    assert (await read(CREATED, added(CALL), done(cut), end())).status == "incomplete"


async def test_the_turn_is_the_output():
    output = [
        {
            "type": "reasoning",
            "id": "rs",
            "summary": [{"type": "summary_text", "text": "Hm."}],
            "encrypted_content": "e",
        },
        {"type": "web_search_call", "id": "ws", "action": {"query": "owls"}},
        {"type": "image_generation_call", "id": "ig", "result": "AAAA"},
        {"type": "something_new", "id": "sn"},
        message("Hi"),
        CALL | {"arguments": '{"a":1}'},
        {"type": "custom_tool_call", "call_id": "call_10", "name": "sql", "input": "SELECT 1"},
        {"type": "local_shell_call", "call_id": "call_11", "action": {"command": ["ls"]}},
    ]
    for events in ([*map(done, output, range(8)), end()], [end(output=output)]):
        result = await read(CREATED, *events)
        assert (result.status, result.finish_reason) == ("completed", "tool-calls")
        waiting = [(call.id, call.input) for call in result.tool_calls if call.state == "input-available"]
        assert waiting == [("call_9", {"a": 1}), ("call_10", "SELECT 1"), ("call_11", {"command": ["ls"]})]
        assert turn(OpenAIResponses, result) == output


A, B = "https://a.test", "https://b.test"
LINK_A, LINK_B = f"([a.test]({A}))", f"([b.test]({B}))"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"🦉 Hi. Owls hunt. {LINK_A}", [("Owls hunt.", [A])]),
        (f"- Owls hunt {LINK_A}.\n- Bats fly {LINK_B}.", [("Owls hunt", [A]), ("Bats fly", [B])]),
        (f"Owls hunt {LINK_A}, and bats fly {LINK_B}.", [("Owls hunt", [A]), ("and bats fly", [B])]),
        (f"Owls hunt. {LINK_A} {LINK_B}", [("Owls hunt.", [A]), ("Owls hunt.", [B])]),
        (f"{LINK_A} says so.", [(LINK_A, [A])]),
    ],
)
async def test_a_claim_is_the_text_before_its_link(text, expected):
    annotations = [
        {"type": "url_citation", "url": url, "start_index": at, "end_index": at + len(link)}
        for url, link in ((A, LINK_A), (B, LINK_B))
        if (at := text.find(link)) >= 0
    ]
    announced = [event("output_text.annotation.added", output_index=1, annotation=each) for each in annotations]
    first = done(message("First. ") | {"id": "other"})
    result = await read(CREATED, first, delta(text, index=1), *announced, done(message(text, *annotations), 1), end())
    assert (result.text, claims(result)) == ("First. " + text, expected)


async def test_files_are_cited_at_a_point_or_by_their_link():
    text = "Owls hunt. The table is here: [CSV](sandbox:/t.csv)"
    point = {"type": "file_citation", "file_id": "1", "filename": "owls.pdf", "index": 10}
    path = {"file_id": "2", "filename": "t.csv", "start_index": text.index("sandbox"), "end_index": len(text) - 1}
    result = await read(CREATED, done(message(text, point, path)), end())
    assert claims(result) == [("Owls hunt.", ["owls.pdf"]), ("The table is here:", ["t.csv"])]


async def test_usage():
    usage = {"input_tokens": 10, "output_tokens": 30, "total_tokens": 40}
    usage |= {"input_tokens_details": {"cached_tokens": 4}, "output_tokens_details": {"reasoning_tokens": 20}}
    assert tokens(await read(*HELLO, end(usage=usage))) == (10, 30, 4, 20)
