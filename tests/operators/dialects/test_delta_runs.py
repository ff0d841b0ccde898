"""Runs of plain deltas are joined when no log is kept. That must change nothing."""

import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.model_events import DONE, sse

import ssepipe


def chat(top=(), choice=(), **delta):
    return {"id": "c1", "choices": [{"delta": delta, **dict(choice)}], **dict(top)}


def block(index, kind):
    return {"type": "content_block_start", "index": index, "content_block": {"type": kind, "id": "t", "name": "f"}}


def delta(index, kind, **fields):
    return {"type": "content_block_delta", "index": index, "delta": {"type": f"{kind}_delta", **fields}}


CHAT = [
    *(chat(content=text) for text in ("a[1] ", "é", "", "\ud83c", "\udf1e", 5)),
    *(
        chat(**{name: "r", "content": text})
        for name in ("reasoning", "reasoning_content", "refusal")
        for text in ("", "b")
    ),
    *(chat(choice=fields, content="c") for fields in ({"index": 1}, {"finish_reason": "stop"}, {"error": "Busy"})),
    chat({"id": "c2"}, content="d"),
    chat({"usage": {"prompt_tokens": 1}}, content="e"),
    chat({"citations": ["https://a.test"]}, content="f"),
    chat({"error": "Busy"}, content="g"),
]
ANTHROPIC = [
    *(block(index, kind) for index, kind in enumerate(["text", "thinking", "tool_use"])),
    *({"type": "content_block_stop", "index": index} for index in range(3)),
    *(delta(index, "text", text=text) for index in range(2) for text in ("a", "é", "", 5)),
    delta(1, "thinking", thinking="r"),
    delta(1, "signature", signature="s"),
    delta(2, "input_json", partial_json=" "),
]
START = {"type": "message_start", "message": {"id": "m"}}
END = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}


@pytest.mark.parametrize(
    ("dialect", "first", "events", "last"),
    [("openai-chat", chat(role="assistant"), CHAT, DONE), ("anthropic", START, ANTHROPIC, END)],
    ids=["chat", "anthropic"],
)
@given(data=st.data())
async def test_joining_changes_nothing(dialect, first, events, last, data):
    runs = data.draw(st.lists(st.tuples(st.sampled_from(events), st.integers(1, 4)), max_size=8))
    body = sse(first, *(event for event, times in runs for _ in range(times)), last)

    async def read(**options):
        chunks, stream = [], ssepipe.replay(io.BytesIO(body), dialect, **options)
        try:
            async for chunk in stream:
                chunks.append(chunk)
        except ssepipe.StreamError as error:
            return chunks, error.partial, str(error)
        return chunks, await stream.result(), None

    logged = await read(keep_chunks=True)
    assert await read() == logged
    assert await ssepipe.replay(io.BytesIO(body), dialect).result(check=False) == logged[1]
