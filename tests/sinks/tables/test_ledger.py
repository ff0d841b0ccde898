import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ssepipe
from ssepipe.sinks.tables import RESULTS
from ssepipe.sinks.tables.ledger import Ledger

COST = RESULTS.names.index("cost_cents")


def row(run_id, cost, question=None):
    return tuple({"run_id": run_id, "cost_cents": cost, "question": question}.get(name) for name in RESULTS.names)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["a", "b", None]), st.none() | st.floats(0, 1e4))))
def test_each_run_sums_to_its_highest_receipt(receipts):
    ledger = Ledger()
    counted = [(run, ledger.add_rest(row(run, cost))[COST]) for run, cost in receipts]
    for name, total in [("a", max), ("b", max), (None, sum)]:
        expected = total([0, *(cost or 0 for run, cost in receipts if run == name)])
        assert sum(cost or 0 for run, cost in counted if run == name) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("questions", "costs"), [(["A?", "B?"], [5, 5]), (["A?", None], [5, None]), ([None, "A?"], [5, None])]
)
def test_two_questions_both_count_though_a_server_gives_them_one_id(questions, costs):
    ledger = Ledger()
    assert [ledger.add_rest(row("chatcmpl-1", 5, question))[COST] for question in questions] == costs


async def test_a_frame_counts_a_run_once(sse_server):
    results = [await ssepipe.Novo().run("run_sample", key=key).result() for key in "ab"]
    assert ssepipe.to_arrow(results)["cost_cents"].to_pylist() == [results[0].usage.cost_cents, None]
