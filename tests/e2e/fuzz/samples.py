"""The fuzzer's starting points: what the sample server sends, and what the recorder makes of it."""

import functools
import json
import tempfile
import urllib.request
from pathlib import Path

import ssepipe
from ssepipe.testing import Cut, Server

_VERA_ASKS = [
    ("Dose?", None),
    ("[stop]", None),
    ("[error]", None),
    ("[abort]", None),
    ("Handout", ["patientHandout"]),
    ("Letter", ["priorAuth"]),
    ("Score", ["medcalc"]),
]
_MODEL_ASKS = ["Größe?", "[tool]", "[length]", "[stop]", "[error]"]
_MODEL_PATHS = {
    "openai-chat": "/v1/chat/completions",
    "openai-responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "gemini": "/v1/models/m:streamGenerateContent?alt=sse",
}
MODELS = tuple(_MODEL_PATHS)


@functools.cache
def samples():
    """Lists of scripts by dialect, of Vera's JSON bodies as one-item scripts, and of recorded captures."""
    with Server() as server, tempfile.TemporaryDirectory() as folder:
        vera, novo = ssepipe.Vera(server.api_key, server.url), ssepipe.Novo(server.api_key, server.url)
        chat = ssepipe.AiSdk(server.chat_url)
        streams = [vera.ask(question, tools=tools, suggestions=True) for question, tools in _VERA_ASKS]
        streams += [chat.ask("Hello"), chat.ask("[approval]"), novo.run("run_sample"), novo.run("run_troubled")]
        for number, stream in enumerate(streams):
            server.faults = [Cut(0.2)]
            ssepipe.wait(stream.into(f"{folder}/{number}.sse", check=False))
        server.faults = None
        assert len(server.answers) == len(_VERA_ASKS) + 2, "the fuzzer would start without its samples"
        runs = [server.transcript("run_sample"), server.transcript("run_troubled")]
        return {
            "vera": [answer.chunks for answer in server.answers if answer.service == "vera"],
            "ai-sdk": [answer.chunks for answer in server.answers if answer.service == "ai-sdk"],
            "novo": [run.chunks for run in runs],
            "novo-worker": [worker.chunks for run in runs for worker in run.workers.values()],
            "vera-json": [[_json_body(server, *ask)] for ask in _VERA_ASKS if ask[0] not in ("[error]", "[abort]")],
            **{name: [_events(server, name, question) for question in _MODEL_ASKS] for name in _MODEL_PATHS},
            "captures": [path.read_bytes() for path in sorted(Path(folder).glob("*.sse"))],
        }


def _json_body(server, question, tools):
    body = {"question": question, "stream": False, "suggestions": True} | ({"tools": tools} if tools else {})
    return json.loads(_post(server, "/api/chat/v3", body))


def _events(server, name, question):
    messages = [{"role": "user", "content": question}]
    body = {"model": "m", "stream": True, "max_tokens": 9, "stream_options": {"include_usage": True}}
    lines = _post(server, _MODEL_PATHS[name], body | dict.fromkeys(["messages", "input", "contents"], messages))
    return [json.loads(line[6:]) for line in lines.splitlines() if line.startswith(b"data: {")]


def _post(server, path, body):
    keys = dict.fromkeys(["x-api-key", "x-goog-api-key"], server.api_key)
    headers = {**keys, "Authorization": f"Bearer {server.api_key}", "anthropic-version": "2023-06-01"}
    request = urllib.request.Request(server.url + path, json.dumps(body).encode(), headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return response.read()
