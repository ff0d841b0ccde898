"""The AG-UI dialect of docs/dialects.md, against pydantic-ai's server."""

import io

import pytest
from support.doc_examples import examples
from support.paths import ROOT

import ssepipe


@pytest.fixture(scope="module")
def guide():
    names = {}
    eval(examples(ROOT / "docs/dialects.md")[0], names)
    return names


@pytest.fixture
def base_url(pydantic_peer):
    return pydantic_peer.removesuffix("/api/chat")


async def test_an_answer_with_a_tool_call(guide, base_url, tmp_path):
    result = await guide["ask_agent"](f"{base_url}/ag-ui", "Weather?").into(tmp_path / "run.sse")
    (call,) = result.tool_calls
    assert (result.text, result.finish_reason) == ("It is 21 °C and sunny 🌞 today.", "stop")
    assert (call.name, call.state, list(call.input)) == ("weather", "output-available", ["city"])
    assert await ssepipe.replay(tmp_path / "run.sse", guide["AG_UI"]).result() == result


async def test_a_run_that_fails(guide, base_url):
    with pytest.raises(ssepipe.Failed, match="out of order"):
        await guide["ask_agent"](f"{base_url}/ag-ui/broken", "Weather?").result()


async def test_no_piece_of_an_answer_is_whole(guide, base_url, tmp_path):
    await guide["ask_agent"](f"{base_url}/ag-ui", "Weather?").into(capture := tmp_path / "run.sse")
    frames = [line + b"\n\n" for line in capture.read_bytes().splitlines() if line.startswith(b"data:")]
    assert len(frames) > 10
    for at in range(1, len(frames)):
        for piece in (frames[:at], frames[at:]):
            result = await ssepipe.replay(io.BytesIO(b"".join(piece)), guide["AG_UI"]).result(check=False)
            assert not result.status.whole
