import pytest
from support.offline import collect, result_of
from support.scripted import DONE, text_block, wire

import ssepipe
from ssepipe import operators as op
from ssepipe.testing import novo, tool

STEP, STEP_END, END = {"type": "start-step"}, {"type": "finish-step"}, novo("terminal", status="completed")


def passed(events, **options):
    """`events` are "id=data", or "data" alone."""
    pairs = [event.rpartition("=") for event in events.split()]
    body = "".join(f"data: {data}\n" + (f"id: {id}\n" if id else "") + "\n" for id, _, data in pairs)
    return "".join(frame.data for frame in collect([body.encode()], op.frame(), op.dedupe_by_cursor(**options))[0])


def test_promised_cursors_are_ordered_numerically():
    assert passed(f"0=a 0=b 9=c 10=d 9=e f f {2**80}=g {2**80 + 1}=h 11=i", dialect="novo") == "acdffgh"
    assert passed("3=a 4=b 2=c", after=3) == "b"


def test_other_ids_repeat_only_with_their_data():
    assert passed("5=a 5=b 3=c 5=a x=d x=d e e") == "abcdee"


def test_ids_are_remembered_in_a_window():
    assert passed("b=1 c=2 b=1 d=3 b=1", limits=ssepipe.Limits(dedupe_window=2)) == "1231"


def test_subscribers_share_no_state():
    operator = op.dedupe_by_cursor()
    for _ in range(2):
        assert len(collect([b"id: 1\ndata: a\n\n"], op.frame(), operator)[0]) == 1


def run(*sent):
    return result_of(wire(*sent, END, first_id=0), "novo")


def restart(**superseded):
    return novo("model-step-restart", attempt=2, **superseded)


def test_a_superseded_id_removes_only_its_latest_part_and_only_once():
    twice = [restart(supersededTextIds=["t"])] * 2
    result = run(STEP, *text_block("Kept.", id="t"), STEP_END, STEP, *text_block("Gone.", id="t"), *twice)
    assert result.text == "Kept."


@pytest.mark.parametrize(("field", "left"), [("supersededToolCallIds", ["text"]), ("supersededBlockIds", [])])
def test_the_kind_comes_from_the_name_of_the_field(field, left):
    result = run(*text_block("a", id="x"), *tool("read", {}, id="x"), restart(**{field: ["x"]}))
    assert [part["type"] for part in result.message.parts if not part["type"].startswith("data-")] == left


def test_the_outcome_of_a_withdrawn_call_is_not_shown():
    call, outcome = tool("read", {}, "late", id="c")[-2:]
    assert run(call, restart(supersededToolCallIds=["c"]), outcome).tool_calls == []


def test_a_mistyped_withdrawal_is_an_error_not_a_skip():
    result = run(*text_block("Doubtful.", id="t"), restart(supersededTextIds="t"))
    assert result.status == "failed"
    assert "supersededTextIds" in result.error


def test_reset_step_keeps_its_updates_to_earlier_parts():
    call, outcome = tool("read", {}, "found", id="c")[-2:]
    body = wire(STEP, call, STEP, outcome, *text_block("Gone."), {"type": "reset-step"}, *text_block("Kept.")) + DONE
    result = result_of(body)
    assert (result.status, result.text, result.tool_calls[0].output) == ("completed", "Kept.", "found")


def test_every_withdrawal_is_one_kind_of_event():
    body = wire({"type": "reset-step"}, restart(supersededTextIds=[]), novo("step-restart", attempt=2))
    seen, _ = collect([body], op.frame(), op.decode("novo"))
    assert [isinstance(chunk, ssepipe.Withdrawal) for chunk in seen] == [True, True, False]


@pytest.mark.parametrize(
    ("tail", "status"),
    [
        ([], "incomplete"),
        ([{"type": "text-end", "id": "text-1"}], "completed"),
        ([{"type": "finish", "finishReason": "content-filter"}], "declined"),
        ([{"type": "finish", "finishReason": "error"}], "failed"),
        ([{"type": "error", "errorText": "x"}, {"type": "finish"}], "failed"),
        ([{"type": "abort"}, {"type": "finish"}], "cancelled"),
    ],
)
def test_what_ends_a_stock_answer(tail, status):
    assert result_of(wire(*text_block("a", closed=False), *tail) + DONE).status == status


def test_assemble_raises_with_what_arrived():
    seen, error = collect([wire(*text_block("Half", closed=False))], op.frame(), op.decode(), op.assemble())
    assert seen == []
    assert (error.partial.status, error.partial.text) == ("incomplete", "Half")
