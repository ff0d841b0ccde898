import json

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reactivex import operators as ops
from support.offline import collect, cut, result_of
from support.scripted import DONE, frame, text_block, wire

import ssepipe
from ssepipe import operators as op
from ssepipe.operators import chunks

GRAMMAR = [b"data", b"id", b"event", b"retry", b":", b" ", b"\n", b"\n\n", b"\r", b"\r\n", b"7", b"\0", b"\xef\xbb\xbf"]


@given(st.lists(st.sampled_from([*GRAMMAR, b"data: x\n", "é".encode()])), st.lists(st.integers(0)))
def test_frames_do_not_depend_on_the_reads(pieces, points):
    body = b"".join(pieces)
    assert collect(cut(body, points), op.frame()) == collect([body], op.frame())


def test_a_frame_tells_its_own_id_from_the_last_one():
    frames, _ = collect([b"id: 0\ndata: a\n\ndata: b\n\nid: x1\ndata: c\n\n"], op.frame())
    assert [(f.id, f.cursor, f.last_event_id) for f in frames] == [("0", 0, "0"), (None, None, "0"), ("x1", None, "x1")]


@pytest.mark.parametrize("size", [1, 9, 1000])
def test_the_frame_limit_is_exact_and_spares_earlier_frames(size):
    body = b"data: " + b"a" * 14 + b"\n\ndata: " + b"b" * 15 + b"\n\n"
    reads = [body[at : at + size] for at in range(0, len(body), size)]
    frames, error = collect(reads, op.frame(limits=ssepipe.Limits(frame_size=20)))
    assert [f.data for f in frames] == ["a" * 14]
    assert isinstance(error, ssepipe.LimitExceeded)


def decoded(*sent, dialect=None):
    return collect([wire(*sent)], op.frame(), op.decode(dialect))


def test_chunks_are_typed_attrs_objects_with_their_cursor():
    (chunk,), _ = collect([frame({"type": "text-delta", "id": "t", "delta": "a"}, 2**70)], op.frame(), op.decode())
    assert attrs.has(type(chunk))
    assert chunk == chunks.TextDelta("t", "a", cursor=2**70)


def test_unknown_chunks_and_fields_are_kept():
    (new, data, delta), error = decoded(
        {"type": "brand-new", "n": 2**64 + 1},
        {"type": "data-x", "data": None},
        {"type": "text-delta", "id": "t", "delta": "a", "tone": "calm"},
    )
    assert error is None
    assert (new.type, new.extra) == ("brand-new", {"n": 2**64 + 1})
    assert (data.type, data.data) == ("data-x", None)
    assert delta.extra == {"tone": "calm"}


@pytest.mark.parametrize("value", [None, 1, True, ["a"], {"a": 1}])
def test_a_mistyped_delta_names_its_frame_after_delivering_the_ones_before(value):
    seen, error = decoded(*text_block("secret", closed=False), {"type": "text-delta", "id": "text-1", "delta": value})
    assert len(seen) == 2
    assert str(error) == "frame 3, a text-delta, has a missing or mistyped 'delta'"


@pytest.mark.parametrize("data", [b"{", b'{"type": "x", "n": NaN}', b"[]", b'"a"', b'{"type": 1}', b'{"type": []}'])
def test_what_is_not_a_chunk_stops_the_stream(data):
    _, error = collect([b"id: 4\ndata: " + data + b"\n\n"], op.frame(), op.decode())
    assert isinstance(error, ssepipe.ProtocolError)
    assert "frame 1 (id 4)" in str(error)


def test_another_mistyped_field_is_kept_raw_and_reported():
    source = {"type": "source-url", "sourceId": "s", "url": "https://example.invalid", "title": 5}
    result = result_of(wire(source) + b"data:\n\n" + DONE)
    assert (result.status, result.message.parts) == ("completed", [source])
    assert "'title'" in result.problems[0]


def test_a_mistyped_source_id_stops_a_cited_answer():
    _, error = decoded({"type": "data-sources", "data": {"sources": [{"sourceId": "5"}]}}, dialect="vera")
    assert "data.sources[].sourceId" in str(error)


def test_the_dialect_is_recognised_and_passed_through_stock_operators():
    meta, terminal = {"type": "data-novo-run-meta", "data": {}}, {"type": "data-novo-terminal", "data": {}}
    terminal["data"]["status"] = "completed"
    stages = (op.frame(), op.decode(), ops.filter(lambda c: c.type != "text-end"), op.assemble(check=False))
    body = wire(meta, *text_block("a"), first_id=0) + DONE
    assert collect([body], *stages)[0][0].status == "incomplete"  # [DONE] ends only Novo's segment
    assert collect([body + frame(terminal, 9)], *stages)[0][0].status == "completed"


def test_deltas_are_whole_characters():
    body = wire(*text_block("a\ud83c", "\udf31", "\udf31b\ud83c"))
    seen, _ = collect([body], op.frame(), op.decode(), op.mend_characters())
    assert [c.delta for c in seen if c.type == "text-delta"] == ["a", "🌱", "\ufffdb", "\ufffd"]


def test_hand_made_chunks_have_json():
    assert json.loads(chunks.ToolOutputAvailable("c", None).to_json()) == {
        "type": "tool-output-available",
        "toolCallId": "c",
        "output": None,
    }


@pytest.mark.parametrize("data", [b"{}", b"2027-01-01 00:00"])
def test_ping_events_are_no_chunks(data):
    assert collect([b"event: ping\ndata: " + data + b"\n\n"], op.frame(), op.decode()) == ([], None)


@pytest.mark.parametrize(
    ("data", "refused"), [([0] * 30_001, True), (["\\", '",{[' * 40_000, 1], False)], ids=["many", "in a string"]
)
def test_only_values_count_towards_their_limit(data, refused):
    body = b"data: %s\n\n" % json.dumps({"type": "data-x", "data": data}).encode()
    _, error = collect([body], op.frame(), op.decode(limits=ssepipe.Limits(json_values=30_000)))
    assert isinstance(error, ssepipe.LimitExceeded) == refused
