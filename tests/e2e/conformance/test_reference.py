"""Framing as Chromium does it, and messages as the AI SDK's own reducer builds them."""

import json
import subprocess
from pathlib import Path

import pytest
from support.offline import collect

import ssepipe
from ssepipe import operators

HERE = Path(__file__).parent
FRAMING = json.loads((HERE / "framing-cases.json").read_bytes())


def read_cases(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


@pytest.mark.parametrize("size", [1, 2, 7, 10**6])
def test_framing_matches_a_browser(size):
    for case in FRAMING:
        body = case["input"].encode("latin-1")
        frames, error = collect([body[at : at + size] for at in range(0, len(body), size)], operators.frame())
        events = [{"event": frame.event, "data": frame.data, "id": frame.last_event_id} for frame in frames]
        assert (events, error) == (case["events"], None), case["name"]


def comparable(message):
    """Lone surrogates become U+FFFD, and the best-effort repair of unfinished tool input is left out."""
    text = json.dumps(message, ensure_ascii=False)
    message = json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    for part in message["parts"]:
        if part.get("state") == "input-streaming":
            part.pop("input", None)
    return message


async def check_messages(cases, folder):
    assert len(cases) > 100
    for case in cases:
        (folder / "case.sse").write_bytes(case["sse"].encode())
        result = await ssepipe.replay(folder / "case.sse", dialect="ai-sdk").result(check=False)
        assert comparable(result.message.to_dict()) == comparable(case["message"]), case["name"]
        assert result.text.encode().decode() == result.text


async def test_stored_messages(tmp_path):
    await check_messages(read_cases(HERE / "message-cases.jsonl"), tmp_path)


async def test_messages_that_the_sdk_makes_now(node, tmp_path):
    subprocess.run([node, HERE.parent / "peers/make-cases.mjs", "7", "400", tmp_path / "cases.jsonl"], check=True)
    await check_messages(read_cases(tmp_path / "cases.jsonl"), tmp_path)
