"""Real servers accept the history and the approval responses that a `Chat` sends."""

import json
import subprocess
from pathlib import Path

import pytest
from e2e.peers.test_peers import sdk_message

import ssepipe
from ssepipe.operators.answer.message.partial_json import ABSENT, parse_partial


async def test_the_ai_sdk_gets_the_history(node_peer):
    chat = ssepipe.AiSdk(node_peer).chat()
    await chat.ask("weather").result()
    assert (await chat.ask("cut").result()).text == "🌱🌱 user assistant tool assistant user: cut"
    assert (await chat.regenerate().result()).text == "🌱🌱 user assistant tool assistant user: cut"


@pytest.mark.parametrize(("approved", "text"), [(True, 'Result: {"deleted":"sample.txt"}'), (False, "Denied.")])
@pytest.mark.parametrize("question", ["delete", "delete, and cut"])
async def test_the_ai_sdk_takes_an_approval(node_peer, question, approved, text):
    chat = ssepipe.AiSdk(node_peer).chat()
    asking = await chat.ask(question).result()
    assert [(call.name, call.input) for call in chat.approvals] == [("deleteFile", {"path": "sample.txt"})]
    result = await chat.respond(approved, reason="Checked").result()
    assert (result.text, result.message_id, result.problems) == (text, asking.message_id, [])
    assert result.message.to_dict() == await sdk_message(node_peer, chat.id)
    assert (await chat.ask("Thanks").result()).text.endswith("assistant user: Thanks")


async def test_pydantic_ai_gets_the_history(pydantic_peer):
    chat = ssepipe.AiSdk(pydantic_peer).chat()
    first, second = await chat.ask("Hello").result(), await chat.ask("Again").result()
    # Its test model calls tools only if the history holds no answer yet.
    assert (len(first.tool_calls), len(second.tool_calls), second.text) == (1, 0, first.text)


@pytest.mark.parametrize(("approved", "state"), [(True, "output-available"), (False, "output-denied")])
async def test_pydantic_ai_takes_an_approval(pydantic_peer, approved, state):
    chat = ssepipe.AiSdk(pydantic_peer.replace("/chat", "/approval")).chat()
    await chat.ask("Delete it").result()
    result = await chat.respond(approved).result()
    assert [(call.name, call.state, call.approved) for call in result.tool_calls] == [("delete_file", state, approved)]
    assert result.text == (await chat.ask("Thanks").result()).text == "That is settled."


def test_partial_input_is_repaired_as_the_ai_sdk_does(node):
    value = {"t": ['say "t', "back\\", "é\n", "1.", "n"], "n": [-12.5, 1.5e-7, 0], "f": [True, False, None, {}, [[]]]}
    texts = [json.dumps(value), json.dumps(value, indent=1, ensure_ascii=False), "false", "-1.5", '"text"']
    beginnings = [text[:size] for text in texts for size in range(len(text) + 1)]
    repairer = Path(__file__).with_name("ai_repairer.mjs")
    expected = json.loads(subprocess.check_output([node, repairer], input=json.dumps(beginnings).encode()))
    for text, repaired in zip(beginnings, expected, strict=True):
        assert parse_partial(text) == repaired.get("value", ABSENT), text
