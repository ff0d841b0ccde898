"""Each limit can be changed, admits what is just within it, and has its row in the docs."""

import gzip
import re

import attrs
import pytest
from support.offline import collect
from support.paths import ROOT
from support.raw_server import KEY, QUICK, RawServer, whole
from support.scripted import frame, text_block, wire

import ssepipe
from ssepipe import Limits
from ssepipe import operators as op

FINISH = frame({"type": "finish"})


def in_turn(*replies):
    return lambda _, remaining=iter(replies): next(remaining)  # noqa: B008


async def ask(replies, limits):
    with RawServer(in_turn(*replies)) as server:
        return await ssepipe.Vera(KEY, server.url, limits=limits, retry=QUICK).ask("Dose?").result()


@pytest.mark.parametrize(
    ("limit", "enough", "too_little", "replies"),
    [
        ("frame_size", 1000, 999, [whole(b":" * 1000 + b"\n\n" + FINISH)]),
        ("json_depth", 4, 3, [whole(frame({"type": "data-x", "data": [[[]]]}) + FINISH)]),
        ("held_markup", 13, 12, [whole(wire(*text_block('<b a="', '12345">')) + FINISH)]),
        ("retry_after", 0.02, 0.01, [whole(b"", 429, Retry_After=0.02), whole(FINISH)]),
        ("redirects", 2, 1, [whole(b"", 307, Location="/")] * 2 + [whole(FINISH)]),
        ("decompression", 1000, 10, [whole(gzip.compress(b":\n\n" * 100_000 + FINISH), Content_Encoding="gzip")]),
    ],
)
async def test_a_limit_can_be_moved(limit, enough, too_little, replies):
    small = Limits(frame_size=1000)
    assert (await ask(replies, attrs.evolve(small, **{limit: enough}))).status == "completed"
    with pytest.raises(ssepipe.LimitExceeded, match=limit):
        await ask(replies, attrs.evolve(small, **{limit: too_little}))


async def test_error_body_can_be_moved():
    with pytest.raises(ssepipe.Refused) as raised:
        await ask([whole(b"too long", 400)], Limits(error_body=3))
    assert raised.value.detail == "too"


@pytest.mark.parametrize(("window", "ids"), [(2, "ab"), (1, "aba")])
def test_dedupe_window_can_be_moved(window, ids):
    reads = [b"id: %c\ndata:\n\n" % id for id in b"aba"]
    frames, _ = collect(reads, op.frame(), op.dedupe_by_cursor(limits=Limits(dedupe_window=window)))
    assert "".join(frame.id for frame in frames) == ids


async def test_an_answer_that_needed_wider_limits_can_be_read_back(tmp_path):
    deep = b'data: {"type": "data-x", "data": ' + b"[" * 220 + b"]" * 220 + b"}\n\n"
    limits, store, capture = Limits(json_depth=250), tmp_path / "a.sqlite", tmp_path / "a.sse"
    with RawServer(whole(deep + FINISH)) as server:
        stream = ssepipe.Vera(KEY, server.url, limits=limits).ask("Dose?", key="a", keep_chunks=True)
        result = await stream.into(store, capture)
    assert await ssepipe.replay(capture, limits=limits).result() == result
    assert await stream.into(tmp_path / "late.sqlite") == result
    assert ssepipe.load(store, "a", limits=limits) == result


@pytest.mark.parametrize("limit", attrs.fields_dict(Limits))
def test_a_negative_limit_is_refused(limit):
    with pytest.raises(ValueError, match=limit):
        Limits(**{limit: -1})


def test_the_docs_list_every_limit_with_its_default():
    page = (ROOT / "docs/limits.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| ([\d,]+)( MiB| KiB)?", page, re.MULTILINE)
    units = {"": 1, " KiB": 2**10, " MiB": 2**20}
    assert {name: int(size.replace(",", "")) * units[unit] for name, size, unit in rows} == attrs.asdict(Limits())
