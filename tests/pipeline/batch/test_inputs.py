from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ssepipe

QUESTIONS, IDS = ["A?", "B?"], ["007", "008"]
COLUMNS = {"id": IDS, "question": QUESTIONS}
RECORDS = [{"id": "007", "question": "A?"}, {"id": "008", "question": "B?"}]
WITH_IDS = {
    "dicts": RECORDS,
    "pairs": list(zip(IDS, QUESTIONS, strict=True)),
    "named tuples": [namedtuple("Row", "question id")(**record) for record in RECORDS],
    "mapping": dict(zip(IDS, QUESTIONS, strict=True)),
    "columns": COLUMNS,
    "pandas": pd.DataFrame(COLUMNS),
    "pandas with an index": pd.DataFrame(COLUMNS).set_index("id"),
    "pandas with the index twice": pd.DataFrame(COLUMNS).set_index("id", drop=False),
    "pandas indexed by question": pd.DataFrame(COLUMNS).set_index("question"),
    "series": pd.Series(QUESTIONS, index=IDS, name="text"),
    "iterrows": list(pd.DataFrame({"question": QUESTIONS}, index=IDS).iterrows()),
    "polars": pl.DataFrame(COLUMNS),
    "arrow": pa.table(COLUMNS),
    "a longer name": pd.DataFrame({"id": IDS, "Clinical question": QUESTIONS}),
}
WITHOUT = [tuple(QUESTIONS), np.array(QUESTIONS), pd.Series(QUESTIONS), pl.Series(QUESTIONS), pd.DataFrame(QUESTIONS)]


@pytest.mark.parametrize("given", WITH_IDS.values(), ids=WITH_IDS)
async def test_every_form_of_a_table_is_the_same_batch(vera, given):
    results = await vera.ask_many(given)
    assert results.to_pandas()[["id", "question"]].to_dict("list") == COLUMNS
    assert [r.stream_id for r in results] == [r.stream_id for r in await vera.ask_many(RECORDS)]


@pytest.mark.parametrize("given", WITHOUT, ids=lambda given: type(given).__name__)
async def test_every_form_of_a_list(vera, given):
    assert [(r.info.question, r.info.labels) for r in await vera.ask_many(given)] == [("A?", {}), ("B?", {})]


async def test_columns_keep_their_types_and_gaps(vera):
    frame = pd.DataFrame({"Prompt": ["A?", None], "age": pd.array([None, 40], "Int64"), "status": ["new", "old"]})
    table = (await vera.ask_many(frame)).to_pandas()
    assert table.age.equals(frame.age)
    assert list(table.label_status) == ["new", "old"]
    assert list(table.status) == ["completed", "failed"]


async def test_answers_line_up_with_a_sorted_frame(vera):
    frame = pd.DataFrame({"question": ["C?", "A?", "B?"]}).sort_values("question")
    frame["asked"] = (await vera.ask_many(frame)).to_pandas()["question"]
    assert list(frame.asked) == list(frame.question)


async def test_the_other_tables_carry_the_ids(vera):
    results = await vera.ask_many([{"case": "007", "text": "A?", "arm": 1}], column="text", id_column="case")
    assert set(results.to_pandas("citations")["case"]) == set(results.to_polars("sources")["case"]) == {"007"}


async def test_ids_under_other_names_reach_the_other_tables(vera):
    named = await vera.ask_many([{"patient_id": "p1", "question": "A?"}])
    assert set(named.to_pandas("citations")["patient_id"]) == {"p1"}
    numbered = await vera.ask_many(pd.Series(QUESTIONS, index=[101, 205]))
    assert set(numbered.to_pandas("citations")["index"]) == {101, 205}


async def test_question_numbers_are_not_asked(vera):
    (result,) = await vera.ask_many([{"Question #": 1, "Question": "A?"}])
    assert result.info.question == "A?"


async def test_short_questions_and_talk_of_errors_are_asked(vera):
    rows = [{"question": "Dose of amoxicillin", "notes": "as it was asked at the desk"}]
    assert (await vera.ask_many(rows)).counts == {"completed": 1}
    assert (await vera.ask_many(["#REF! is in my sheet: what does it mean?"])).counts == {"completed": 1}


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ([{"left": "A?", "right": "B?"}], {}, r"column= \(found 'left', 'right'\)"),
        (iter([{"id": 1}, *RECORDS]), {}, "no column is named 'question'"),
        ([{"id": 1, "weight": 70}], {}, "no column is named 'question'"),
        ([{"Clinical question": "A?", "text": "notes"}], {}, "choose one with column="),
        ([{"Question type": "dosing", "wording": "A?"}], {}, "choose one with column="),
        (RECORDS, {"column": "text"}, "column='text' names no column"),
        (RECORDS, {"id_column": "case"}, "id_column='case' names no column"),
        ([(1, "A?", "x")], {}, "3 values"),
        ("Is 2.5 mg a secret dose?", {}, "^cannot read the file: .* in a list"),
        (7, {}, "not int"),
        ([{"Question": "Q1", "Question text": "What is the dose?"}], {}, "column='Question text'"),
        ([{"Question": 1, "Wording": "Give the usual adult dose"}], {}, "column='Wording'"),
        (iter([{"Question": "Dosing", "Prompt": "Give the usual adult dose"}]), {}, "column='Prompt'"),
        (pd.DataFrame({"Question": ["Q1"], "Text": ["What dose?"]}, index=[5]), {}, "column='Text'"),
        ([("a", "A?"), ("b", "#REF!")], {}, "id b holds the spreadsheet error #REF!"),
        (["A?", "#NAME?"], {}, "row 2 holds the spreadsheet error"),
        ([("What is the dose?", "And for a child?")], {}, "whose id is a question"),
        ([{"question": "A?"}, {"question": "B?", "Thread ID": "t"}], {}, "option_columns='Thread ID'"),
        ([{"question": "A?", "tools": "drug"}], {}, "option_columns='tools'"),
    ],
)
async def test_what_is_unclear_is_refused_before_any_request(server, vera, given, options, message):
    with pytest.raises(ssepipe.UsageError, match=message):
        await vera.ask_many(given, **options)
    assert not server.requests
