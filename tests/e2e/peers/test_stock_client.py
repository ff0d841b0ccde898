"""The AI SDK's own client reads the test server, which checks each chunk against the SDK's schema."""

import json
import subprocess
from pathlib import Path


def test_the_sdk_reads_a_sample_chat(node, sse_server):
    reader = Path(__file__).with_name("ai_reader.mjs")
    message = json.loads(subprocess.check_output([node, reader, sse_server.chat_url]))
    meant = sse_server.transcript("chat_1")
    parts = {part["type"]: part for part in message["parts"]}
    assert (message["id"], parts["text"]["text"]) == (meant.id, meant.text)
    assert parts["tool-search"]["state"] == "output-available"
