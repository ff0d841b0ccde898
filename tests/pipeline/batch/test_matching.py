"""Each row finds its own stored answer, and no other."""

import asyncio
import gzip
import tempfile
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ssepipe
from ssepipe.testing import Server, answer


def threads(results):
    return [result.thread_id for result in results]


@pytest.mark.parametrize("name", ["repeat", "trial", "arm"])
async def test_a_label_does_not_make_a_new_question(server, vera, store, name):
    await vera.ask_many({"q1": "A?"}, into=store, labels={name: 0})
    with pytest.raises(ssepipe.UsageError, match=f"id q1 .* '{name}'.* repeats="):
        await vera.ask_many({"new": "B?", "q1": "A?"}, into=store, labels={name: 1})
    assert [info.labels for info in ssepipe.stored(store)] == [{name: 0, "id": "q1"}]
    (relabelled,) = await vera.ask_many({"q1": "A?"}, into=store, labels={name: 1}, relabel=True)
    assert (relabelled.info.labels[name], len(server.requests)) == (1, 1)


async def test_calls_side_by_side_never_relabel_each_others_answers(server, vera, store):
    batches = await asyncio.gather(
        *(vera.ask_many(["A?"], into=store, labels={"try": n}) for n in (1, 2, 2)), return_exceptions=True
    )
    whole = [batch[0] for batch in batches if not isinstance(batch, ssepipe.UsageError)]
    stored = {info.ids.thread_id: info.labels for info in ssepipe.stored(store)}
    assert whole and all(stored[result.thread_id] == result.info.labels for result in whole)
    assert len(server.requests) == len({result.info.labels["try"] for result in whole})


async def test_a_new_label_is_added(vera, store):
    await vera.ask_many([{"question": "A?", "patient_id": "p1"}], into=store)
    (result,) = await vera.ask_many(["A?"], into=store, labels={"reviewed": True})
    assert result.info.labels == {"patient_id": "p1", "reviewed": True}


async def test_a_batch_says_how_many_rows_came_from_the_store(vera, store, caplog):
    assert (await vera.ask_many(["A?", "B?", ""], into=store)).from_store == 0
    results = await vera.ask_many(["A?", "B?", "", "C?"], into=store)
    assert repr(results) == "<Results: 3 completed, 1 failed; 2 from the store>"
    assert "2 from the store" in results._repr_html_()
    assert caplog.messages == ["2 of 4 rows came from the store"]


@pytest.mark.parametrize("route", [list, iter])
@pytest.mark.parametrize("column", ["repeat", "condition", "patient_id"])
async def test_rows_that_differ_in_one_column_each_find_their_own(server, vera, store, column, route):
    rows = [{"question": "A?", column: number} for number in (1, 2, 3)]
    first = await vera.ask_many(rows, into=store)
    assert threads(await vera.ask_many(route(rows[2:]), into=store)) == threads(first)[2:]
    assert threads(await vera.ask_many(route(rows[::-1]), into=store)) == threads(first)[::-1]
    assert sorted(info.labels[column] for info in ssepipe.stored(store)) == [1, 2, 3]
    assert len(server.requests) == 3


@pytest.mark.parametrize("column", ["repeat", "Replicate no.", "patient_id", "id"])
async def test_another_id_or_repeat_in_a_later_call_is_asked(server, vera, store, column):
    for number in (1, 2, 3, 2):
        await vera.ask_many([{"question": "A?", column: number}], into=store)
    assert len(server.requests) == len(ssepipe.stored(store)) == 3


async def test_an_edited_row_among_its_like(server, vera, store, caplog):
    rows = [{"question": "A?", "group": group, "note": ""} for group in "abc"]
    first = await vera.ask_many([row | {"note": "new"} for row in rows], into=store)
    assert threads(await vera.ask_many([rows[1] | {"note": "seen"}], into=store)) == threads(first)[1:2]
    assert "new values in the column 'note'" in caplog.text
    with pytest.raises(ssepipe.UsageError, match="differ only in 'group'"):
        await vera.ask_many([{"question": "A?", "group": "d"}], into=store)
    more = await vera.ask_many([{"question": "A?", "group": group} for group in "dcba"], into=store)
    assert (threads(more)[:0:-1], len(server.requests)) == (threads(first), 4)


async def test_many_edited_rows_of_one_question_keep_their_answers(server, vera, store):
    server.add_answer(answer("Yes."))
    rows = [{"question": "A?", "age": age, "dose": dose, "note": 1} for age in range(10) for dose in range(10)]
    first = await vera.ask_many(rows, into=store, concurrency=50)
    edited = [row | {"note": 2} for row in [rows[0] | {"age": 99}, *reversed(rows)]]
    assert threads(await vera.ask_many(edited, into=store, concurrency=50))[:0:-1] == threads(first)
    assert len(server.requests) == 101


CSV = (
    'id,case,seen,question\n001,1.50,2020-01-02,Same?\n002,2.50,2020-01-03,Same?\n010,NA,2020-01-04,"Two\r\nlines? "\n'
)
ROUTES = {
    "file": lambda path: (path, {}),
    "pandas": lambda path: (pd.read_csv(path), {}),
    "polars": lambda path: (pl.read_csv(path), {}),
    "another id": lambda path: (path, {"id_column": "case"}),
    "dates as the index": lambda path: (
        pd.read_csv(path, parse_dates=["seen"]).drop(columns="id").set_index("seen"),
        {},
    ),
    "a renamed id": lambda path: (pd.read_csv(path).rename(columns={"id": "qid"}), {}),
    "no id": lambda path: (pd.read_csv(path).drop(columns="id"), {}),
}


@pytest.mark.parametrize("first_route", ROUTES)
async def test_a_table_is_recognised_however_it_is_read(server, vera, store, tmp_path, first_route):
    (path := tmp_path / "questions.csv").write_bytes(CSV.encode())
    seen = set()
    for route in (first_route, *ROUTES, first_route):
        rows, options = ROUTES[route](path)
        seen.add(tuple(threads(await vera.ask_many(rows, into=store, **options))))
        assert (len(server.requests), len(seen)) == (3, 1), route


async def test_ids_that_only_look_alike_keep_their_own(server, vera, store):
    (first,) = await vera.ask_many([("001", "A?")], into=store)
    both = await vera.ask_many([("1", "A?"), ("001", "A?")], into=store)
    assert (both[1].thread_id, len(server.requests)) == (first.thread_id, 2)


async def test_an_answer_that_no_batch_asked_is_left_alone(server, vera, store):
    await vera.ask("A?", key="mine").into(store)
    assert (await vera.ask_many(["A?"], into=store)).from_store == 0


@pytest.fixture
def old_store(store):
    """Written by 0.1.0. Its answers are "Answer 0." to "Answer 9.", in the order of the first cases below."""
    store.write_bytes(gzip.decompress(Path(__file__).with_name("format_1.sqlite.gz").read_bytes()))
    return store


@pytest.mark.parametrize(
    ("rows", "options", "answers"),
    [
        ([{"id": "001", "question": "A?"}, {"id": "002", "question": "A?"}], {}, [0, 1]),
        ([{"id": "007", "question": "B?", "repeat": repeat} for repeat in "123"], {}, [2, 3, 4]),
        ([{"case": "x", "question": "C?"}, {"case": "y", "question": "C?"}], {}, [5, 6]),
        (["D?", "D?"], {"tools": ["drug"]}, [7, 8]),
        ([{"case": "z", "question": "E?"}], {"id_column": "case"}, [9]),
        ([(2, "A?"), (1, "A?")], {}, [1, 0]),
        ([{"id": 7, "question": "B?", "repeat": 3}], {}, [4]),
        ({"007": "B?"}, {"repeats": 3}, [2, 3, 4]),
        ([{"case": "y", "question": "C?"}], {"id_column": "case"}, [6]),
        (["D?"], {"arms": {"drug": {"tools": "drug"}}, "repeats": 2}, [7, 8]),
        ([{"case": "z", "question": "E?"}], {}, [9]),
    ],
)
async def test_a_study_in_format_1_is_not_paid_for_again(server, vera, old_store, rows, options, answers):
    for _ in range(2):
        results = await vera.ask_many(rows, into=old_store, **options)
        assert [result.text for result in results] == [f"Answer {number}." for number in answers]
    assert not server.requests


async def test_format_1_answers_belong_to_their_host_and_their_ids(server, vera, old_store):
    elsewhere = ssepipe.Vera(server.api_key, "https://vera.invalid")  # a dry run contacts nobody
    assert (await elsewhere.ask_many([(1, "A?")], into=old_store, dry_run=True)).stored == 0
    assert (await vera.ask_many([(3, "A?")], into=old_store, dry_run=True)).stored == 0


ROWS = [
    {"question": question, **ids, "repeat": repeat}
    for question, ids in [("A?", {"id": "1"}), ("A?", {"id": "2"}), ("B?", {"id": "1"})]
    for repeat in (1, 2)
]


def test_in_any_subsets_and_order_each_row_is_asked_once_and_keeps_its_answer():
    with Server() as server:
        server.add_answer(answer("Yes."))
        vera = ssepipe.Vera(server.api_key, server.url)

        @settings(max_examples=15)
        @given(st.lists(st.tuples(st.lists(st.sampled_from(range(6)), unique=True), st.booleans()), max_size=4))
        def check(calls):
            before, own = len(server.requests), {}
            with tempfile.TemporaryDirectory() as folder:
                for places, lazily in calls:
                    rows = (iter if lazily else list)([ROWS[place] for place in places])
                    results = ssepipe.wait(vera.ask_many(rows, into=f"{folder}/a.sqlite"))
                    assert [own.setdefault(p, t) for p, t in zip(places, threads(results), strict=True)] == threads(
                        results
                    )
            assert len(server.requests) - before == len(own) == len(set(own.values()))

        check()
