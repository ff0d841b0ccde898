"""Tool input while it streams."""

import json

import pytest
import reactivex
from hypothesis import given, settings
from hypothesis import strategies as st

from ssepipe import operators
from ssepipe.operators import PartialInput
from ssepipe.operators import chunks as c
from ssepipe.operators.answer.message.partial_json import ABSENT, parse_partial

START = c.ToolInputStart("c1", "write")


def deltas(*pieces, call_id="c1"):
    return [c.ToolInputDelta(call_id, piece) for piece in pieces]


def parsed(*chunks):
    seen = []
    reactivex.from_iterable(chunks).pipe(operators.parse_tool_input()).subscribe(seen.append)
    assert [chunk for chunk in seen if not isinstance(chunk, PartialInput)] == list(chunks)
    return [chunk.input for chunk in seen if isinstance(chunk, PartialInput)]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('{"a": ["x', {"a": ["x"]}),
        ('{"a": 1, "b', {"a": 1}),
        ('{"a": tr', {"a": True}),
        ("[fals", [False]),
        ('["\\\\", n', ["\\", None]),
        ('["\\" t', ['" t']),
        ('["1.', ["1."]),
        ('["x\\u00', ["x"]),
        ("[1.", [1]),
        ("[1.5e-", [1.5]),
        ("[-", []),
        ("", ABSENT),
        ("words", ABSENT),
    ],
)
def test_repair(text, value):
    assert parse_partial(text) == value


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    )
)
def test_every_beginning_of_an_object_is_readable(value):
    text = json.dumps({"a": value})
    inputs = parsed(START, *deltas(*text))
    assert (len(inputs), inputs[-1]) == (len(text), {"a": value})


async def test_input_is_readable_as_it_streams(client):
    stream = client.ask("Hello")
    partial = [chunk async for chunk in stream.pipe(operators.parse_tool_input()) if isinstance(chunk, PartialInput)]
    (call,) = (await stream.result()).tool_calls
    assert {(chunk.tool_call_id, chunk.tool_name) for chunk in partial} == {(call.id, "search")}
    assert partial[0].input != partial[-1].input == call.input


def test_calls_side_by_side():
    other = c.ToolInputStart("c2", "run", input_encoding="text")
    inputs = parsed(START, other, *deltas('["a'), *deltas("ls {", call_id="c2"), *deltas("\ud83c", '\udf31"]'))
    assert inputs == [["a"], "ls {", ["a🌱"]]


class Superseded(c.Chunk, c.Withdrawal):
    type = "superseded"

    def superseded(self):
        return [("tool", "c1")]


@pytest.mark.parametrize("withdrawal", [c.ResetStep(), c.Restarted("differed"), Superseded()], ids=lambda w: w.type)
def test_withdrawn_input_is_not_continued(withdrawal):
    assert parsed(START, *deltas("[1"), withdrawal, *deltas(",2"), START, *deltas("[3")) == [[1], [3]]


def test_the_work_is_linear():
    def characters_parsed(count):
        inputs = parsed(START, *deltas('"', *["x" * 50] * count))
        assert len(inputs[-1]) == 50 * count  # a cut input ends with all that came
        return sum(map(len, inputs))

    assert characters_parsed(20_000) < 11 * characters_parsed(2_000)
