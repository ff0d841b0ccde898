"""Requests, history and approvals of a stock endpoint."""

import json

import pytest

import ssepipe
from ssepipe.testing import Cut, Hangup, Refuse, Stall, answer, text, tool

EARLIER = [
    {"role": "user", "parts": [{"type": "text", "text": "Hi"}]},
    {"id": "a1", "role": "assistant", "parts": [{"type": "text", "text": "Hello"}]},
]


def said(messages):
    return [(m["role"], "".join(part.get("text", "") for part in m["parts"])) for m in messages]


def needs_approval(number):
    request = {"type": "tool-approval-request", "toolCallId": f"c{number}", "approvalId": f"a{number}"}
    return [*tool("remove", {"file": number}, id=f"c{number}"), {**request, "signature": "signed"}]


async def test_request(server):
    client = ssepipe.AiSdk(server.chat_url, body={"model": "small", "tone": "dry"})
    result = await client.ask("More?", chat_id="chat 1", history=EARLIER, body={"model": "large"}).result()
    sent = server.requests[0].json
    messages = sent.pop("messages")
    assert sent == {"id": "chat 1", "trigger": "submit-message", "model": "large", "tone": "dry"}
    assert said(messages) == [("user", "Hi"), ("assistant", "Hello"), ("user", "More?")]
    assert messages[1]["id"] == "a1" and all(message["id"] for message in messages)
    assert (result.thread_id, result.protocol_version) == ("chat 1", "v1")


def test_wrong_calls():
    client = ssepipe.AiSdk("http://127.0.0.1/api/chat")
    for call in (
        lambda: client.ask("Hi", body={"messages": []}),
        lambda: client.ask("Hi", history=[{"role": "user", "content": "Hi"}]),
        lambda: client.chat().respond(True),
        lambda: client.chat().regenerate(),
    ):
        with pytest.raises(ssepipe.UsageError):
            call()


def test_fingerprint_covers_what_changes_the_question():
    def fingerprint(question="Hi", **options):
        return ssepipe.AiSdk("http://127.0.0.1/api/chat").ask(question, **options).info.fingerprint

    changes = [{}, {"question": "Bye"}, {"chat_id": "c"}, {"history": EARLIER}, {"body": {"model": "large"}}]
    first, second = ([fingerprint(**change) for change in changes] for _ in range(2))
    assert first == second and len(set(first)) == len(changes)


async def test_each_turn_sends_the_history(server, client):
    server.add_answer(answer("One."), answer("Two."))
    chat = client.chat()
    first = await chat.ask("1?").result()
    await chat.ask("2?").result()
    assert server.requests[1].json["messages"][1] == first.message.to_dict()
    assert said(chat.messages) == [("user", "1?"), ("assistant", "One."), ("user", "2?"), ("assistant", "Two.")]

    await client.chat(chat.id, history=json.loads(json.dumps(chat.messages))).ask("3?").result()
    assert server.requests[2].json["messages"][:4] == chat.messages
    assert {request.json["id"] for request in server.requests} == {chat.id}


async def test_a_turn_that_is_not_whole_leaves_the_history(server, client):
    chat = client.chat(history=EARLIER)
    server.faults = [Cut(), Refuse(204)]
    with pytest.raises(ssepipe.Incomplete):
        await chat.ask("More?").result()
    assert said(chat.messages) == said(EARLIER)


async def test_one_turn_at_a_time(server, client):
    chat = client.chat()
    server.faults = [Stall()]
    chat.ask("Never started")
    running = chat.ask("1?")
    await running.connected()
    with pytest.raises(ssepipe.UsageError, match="still running"):
        chat.ask("2?")
    await running.aclose()
    await chat.ask("2?").result()
    assert [role for role, _ in said(chat.messages)] == ["user", "assistant"]


async def test_regenerate(server, client):
    server.add_answer(answer("One."), answer("Two."))
    chat = client.chat()
    await chat.ask("1?").result()
    await chat.regenerate().result()
    sent = server.requests[1].json
    assert (sent["trigger"], said(sent["messages"])) == ("regenerate-message", [("user", "1?")])
    assert said(chat.messages) == [("user", "1?"), ("assistant", "Two.")]


async def test_approvals(server, client):
    outcomes = [
        {"type": "tool-output-available", "toolCallId": "c1", "output": "removed"},
        {"type": "tool-output-denied", "toolCallId": "c2"},
    ]
    server.add_answer(
        [
            {"type": "start", "messageId": "m1"},
            *text("May I? "),
            *needs_approval(1),
            *needs_approval(2),
            {"type": "finish"},
        ],
        [{"type": "start", "messageId": "m1"}, *outcomes, *text("Done."), {"type": "finish"}],
    )
    chat = client.chat()
    asking = await chat.ask("Tidy up").result()
    assert [(call.name, call.input, call.approval_id) for call in chat.approvals] == [
        ("remove", {"file": 1}, "a1"),
        ("remove", {"file": 2}, "a2"),
    ]
    for wrong in (lambda: chat.ask("Next"), lambda: chat.respond({"a1": True}), lambda: chat.respond("no")):
        with pytest.raises(ssepipe.UsageError):
            wrong()

    server.faults = [Cut()]
    result = await chat.respond({"a1": True, "a2": False}, reason="Checked").result()
    sent = server.requests[1].json
    assert (sent["messageId"], sent["trigger"]) == ("m1", "submit-message")
    assert [(part["state"], part["approval"]) for part in sent["messages"][-1]["parts"][1:]] == [
        ("approval-responded", {"id": "a1", "signature": "signed", "approved": True, "reason": "Checked"}),
        ("approval-responded", {"id": "a2", "signature": "signed", "approved": False, "reason": "Checked"}),
    ]
    assert [call.state for call in result.tool_calls] == ["output-available", "output-denied"]
    assert said(chat.messages) == [("user", "Tidy up"), ("assistant", "May I? Done.")]
    assert (result.text, chat.approvals) == ("May I? Done.", [])
    assert asking.message.parts[1]["approval"] == {"id": "a1", "signature": "signed"}


@pytest.mark.parametrize(("faults", "open_approvals"), [([Refuse(403)], 1), ([Cut(frames=3), Refuse(204)], 0)])
async def test_an_approval_stays_open_until_its_outcome_has_come(server, client, faults, open_approvals):
    chat = client.chat()
    await chat.ask("[approval]").result()
    server.faults = faults
    assert not (await chat.respond(True).result(check=False)).status.whole
    assert len(chat.approvals) == open_approvals


async def test_a_recorded_continuation_is_the_whole_message(client, tmp_path):
    chat = client.chat()
    await chat.ask("[approval]").result()
    result = await chat.respond(True).into(tmp_path / "turn.sse")
    assert result.tool_calls[0].name == "deleteFile"
    assert await ssepipe.replay(tmp_path / "turn.sse").result() == result


async def test_a_stored_chat_is_not_asked_again(server, client, tmp_path):
    async def talk():
        chat = client.chat()
        await chat.ask("[approval]", key="1").into(tmp_path / "chat.sqlite")
        await chat.respond(True, key="2").into(tmp_path / "chat.sqlite")
        await chat.ask("Thanks", key="3").into(tmp_path / "chat.sqlite")
        return chat.id, chat.messages[1::2]

    assert await talk() == await talk()
    assert len(server.requests) == 3


async def test_reconnect(server, client):
    server.faults = [Cut()]
    result = await client.ask("Hi", chat_id="a b").result()
    assert (result.text, server.requests[1].path) == (server.answers[0].text, "/api/chat/a b/stream")
    assert "Last-Event-ID" not in server.requests[1].headers


async def test_a_later_turn_without_a_response_is_not_resumed(server, client):
    server.faults = [Hangup()]
    result = await client.ask("More?", history=EARLIER).result(check=False)
    assert (result.status, len(server.requests)) == ("incomplete", 1)


async def test_attach(server, client):
    server.faults = [Stall()]
    await client.ask("Hi", chat_id="c1").connected()
    assert (await client.attach("c1").result()).text == server.answers[0].text
    with pytest.raises(ssepipe.Incomplete, match="204"):
        await client.attach("c1").result()


@pytest.mark.parametrize(
    ("last", "status"),
    [
        ({"type": "finish", "finishReason": "tool-calls"}, "completed"),
        ({"type": "finish", "finishReason": "length"}, "incomplete"),
        ({"type": "finish", "finishReason": "content-filter"}, "declined"),
        ({"type": "finish", "finishReason": "error"}, "failed"),
        ({"type": "error", "errorText": "Sorry"}, "failed"),
        ({"type": "abort"}, "cancelled"),
        (b"data: [DONE]\n\n", "completed"),
    ],
)
async def test_endings(server, client, last, status):
    server.add_answer([{"type": "start"}, *text("A <b>"), last])
    result = await client.ask("Hi").result(check=False)
    assert (result.status, result.text) == (status, "A <b>")


async def test_reset_step(server, client):
    server.add_answer(answer("Draft", {"type": "reset-step"}, "Final"))
    stream = client.ask("Hi")
    assert [chunk.type async for chunk in stream if isinstance(chunk, ssepipe.Withdrawal)] == ["reset-step"]
    assert (await stream.result()).text == "Final"


async def test_parts_and_metadata(server, client):
    file = {"type": "file", "url": "data:,x", "mediaType": "text/plain"}
    server.add_answer(
        answer(
            {"type": "message-metadata", "messageMetadata": {"a": {"b": 1}}},
            {"type": "message-metadata", "messageMetadata": {"a": {"c": 2}}},
            {"type": "data-note", "id": "n", "data": 1},
            {"type": "data-note", "id": "n", "data": 2},
            {"type": "data-ping", "data": 3, "transient": True},
            file,
        )
    )
    message = (await client.ask("Hi").result()).message
    assert message.parts == [{"type": "step-start"}, {"type": "data-note", "id": "n", "data": 2}, file]
    assert message.metadata == {"a": {"b": 1, "c": 2}}


async def test_new_chunks_pass_and_broken_ones_stop(server, client):
    server.add_answer(answer({"type": "later"}, "Fine"), answer("Fine", b"data: {\n\n"))
    assert (await client.ask("Hi").result()).text == "Fine"
    with pytest.raises(ssepipe.ProtocolError) as caught:
        await client.ask("Hi").result()
    assert caught.value.partial.text == "Fine"
