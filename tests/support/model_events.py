"""Small streams in the model APIs' protocols."""

import io
import json

import ssepipe

DONE = b"data: [DONE]\n\n"


def sse(*events):
    """Bytes go on the wire as they are."""
    return b"".join(e if isinstance(e, bytes) else b"data: %s\n\n" % json.dumps(e).encode() for e in events)


async def read(dialect, *events):
    return await ssepipe.replay(io.BytesIO(sse(*events)), dialect).result(check=False)


def calls(result):
    return [(call.name, call.state, call.input) for call in result.tool_calls]


def claims(result):
    assert all(result.text[citation.start : citation.end] == citation.claim for citation in result.citations)
    return [(c.claim, [source.url or source.title for source in c.sources]) for c in result.citations]


def reasoning(result):
    return "".join(part["text"] for part in result.message.parts if part["type"] == "reasoning")


def tokens(result):
    usage = result.usage
    return usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.reasoning_tokens


def turn(client_class, result):
    return client_class("m", base_url="http://127.0.0.1:1").turn(result)
