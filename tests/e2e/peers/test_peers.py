"""ssepipe reads servers that others wrote."""

import aiohttp
import pytest

import ssepipe


async def sdk_message(url, chat_id):
    async with aiohttp.ClientSession() as http, http.get(f"{url}/{chat_id}/message") as response:
        return await response.json(content_type=None)


BOTH = "🌱🌱 user: One.🌱🌱 user: Two, which is long enough for the middle of the response to fall inside it."


@pytest.mark.parametrize(
    ("question", "text", "status"),
    [
        ("Hello", "🌱🌱 user: Hello", "completed"),
        ("weather", 'Result: {"city":"Zürich","celsius":21}', "completed"),
        ("cut", "🌱🌱 user: cut", "completed"),
        ("delete", "", "completed"),
        ("fail", "Partly", "failed"),
        ("break", "Do not exceed 4", "incomplete"),
        ("merge", BOTH, "completed"),
        ("merge, and cut", BOTH, "completed"),
        ("merge, and break the first", BOTH.replace("🌱🌱 user: One.", "Do not exceed 4"), "incomplete"),
        ("wrap", "🌱🌱 user: One.", "completed"),
        ("wrap, and cut", "🌱🌱 user: One.", "completed"),
    ],
)
async def test_the_message_is_the_one_the_ai_sdk_builds(node_peer, question, text, status):
    async with ssepipe.AiSdk(node_peer) as client:
        result = await client.ask(question).result(check=False)
    assert (result.text, result.status) == (text, status)
    assert result.message.to_dict() == await sdk_message(node_peer, result.thread_id)


async def test_pydantic_ai(pydantic_peer):
    async with ssepipe.AiSdk(pydantic_peer) as client:
        result = await client.ask("Hello").result()
    assert result.text == "It is 21 °C and sunny 🌞 today."
    (call,) = [part for part in result.message.to_dict()["parts"] if part["type"] == "tool-weather"]
    assert call["output"] == {"city": "a", "celsius": 21}
