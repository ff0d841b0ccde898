"""The recorder's own captures, after they have been handled."""

import contextlib
import io
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ssepipe
from ssepipe.testing import Cut, DifferentReplay, Server


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Two answers in one file, and the last one's result. That one was cut, and its replay differed."""
    path = tmp_path_factory.mktemp("recorded") / "answers.sse"
    with Server(faults=[None, Cut(), DifferentReplay()]) as server:
        vera = ssepipe.Vera(server.api_key, server.url)
        results = [ssepipe.wait(vera.ask(question).into(path)) for question in ("First?", "Second?")]
    return path.read_bytes(), results[-1]


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_the_last_stream_is_replayed(recording, replayed, ending):
    content, live = recording
    result = replayed(b"\xef\xbb\xbf" + content.replace(b"\n", ending).rstrip())
    assert (result, result.info.ids) == (live, live.info.ids)


async def test_each_stream_of_a_capture_can_be_chosen(sse_server, tmp_path, caplog):
    path = tmp_path / "two.sse"
    live = [await ssepipe.Vera().ask(f"{key}?", key=key).into(path) for key in ("first", "second")]
    assert [await ssepipe.replay(path, stream_id=key).result() for key in ("first", "second")] == live
    assert not caplog.records
    await ssepipe.replay(path).result()
    assert "holds 2 streams" in caplog.text
    with pytest.raises(ssepipe.UsageError, match="no stream 'third'"):
        await ssepipe.replay(path, stream_id="third").result()


def test_a_cut_in_the_closing_comment_loses_nothing(recording, replayed):
    content, live = recording
    assert replayed(content[:-10]) == live


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'connection {"accepted":true', b'connection {"accepted":"yes"'),
        (b'connection {"accepted"', b'connection {"acc\n'),
        (b"ssepipe connection", b"ssepipe conection"),
        (b'"info":{', b'"info":{{'),
        (b'"message":null', b'"message":{"id":"m"}'),
    ],
)
def test_a_damaged_comment_is_named(recording, replayed, old, new):
    assert old in recording[0]
    result = replayed(recording[0].replace(old, new))
    assert result.status == "failed"
    assert "recorder's comments" in result.error


async def test_replaying_a_file_into_itself_ends(tmp_path):
    path = tmp_path / "long.sse"
    path.write_bytes(b'data: {"type":"text-delta","id":"a","delta":"%b"}\n\n' % (b"x" * 1000) * 6000)
    assert len((await ssepipe.replay(path).into(path, check=False)).text) == 6_000_000


def test_a_newer_format_is_named(recording, replayed):
    with pytest.raises(ssepipe.UsageError, match="newer ssepipe"):
        replayed(re.sub(rb'"format":\d+', b'"format":999', recording[0]))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["parts", "type", "a"]), inner),
    max_leaves=4,
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.data(), JSON)
def test_no_damage_raises_anything_but_a_stream_error(recording, data, value):
    content = recording[0]
    mark = data.draw(st.sampled_from(list(re.finditer(rb"(?m)^: ssepipe \w+ (.*)", content))[-4:]))
    facts = json.loads(mark[1])
    target = data.draw(st.sampled_from([facts, *(inner for inner in facts.values() if isinstance(inner, dict))]))
    target[data.draw(st.sampled_from(sorted(target)))] = value
    damaged = content[: mark.start(1)] + json.dumps(facts).encode() + content[mark.end(1) :]
    with contextlib.suppress(ssepipe.UsageError):
        result = ssepipe.wait(ssepipe.replay(io.BytesIO(damaged)).result(check=False))
        assert "the pipeline raised" not in (result.error or "")


async def test_a_label_is_recorded_as_a_store_would_keep_it(sse_server, tmp_path):
    await ssepipe.Vera().ask("Dose?", labels={"folder": tmp_path}).into(tmp_path / "x.sse")
    assert (await ssepipe.replay(tmp_path / "x.sse").result()).info.labels == {"folder": str(tmp_path)}
