import datetime
import json
import sys

import attrs
import numpy as np
import polars as pl
import pytest

import ssepipe
from ssepipe.sinks.tables import TABLES
from ssepipe.testing import answer, cite, paper, sources


@pytest.fixture
async def vera(sse_server):
    async with ssepipe.Vera() as client:
        yield client


def labelled(result, *labels):
    return [attrs.evolve(result, info=attrs.evolve(result.info, labels=each)) for each in labels]


async def test_dtypes_are_real_and_the_same_when_empty(vera, sse_server):
    async with ssepipe.Novo() as novo:
        streams = [vera.ask("Why?", keep_chunks=True), novo.run("run_sample", keep_chunks=True)]
        results = [await stream.result() for stream in streams]
    sse_server.add_answer(answer(sources(paper(5, "A trial")), cite("Rest", 6)))
    results.append(await vera.ask("Why?", keep_chunks=True).result())
    for table in TABLES:
        full, empty = ssepipe.to_pandas(results, table.name), ssepipe.to_pandas([], table.name)
        assert len(full) and not len(empty)
        assert tuple(full.columns) == table.names
        assert dict(full.dtypes) == dict(empty.dtypes)
        assert ssepipe.to_polars(results, table.name).schema == ssepipe.to_polars([], table.name).schema
    dtypes = ssepipe.to_pandas(results).dtypes.astype(str)
    assert list(dtypes[["input_tokens", "cost_cents", "ended_at"]]) == ["Int64", "float64", "datetime64[us, UTC]"]
    assert results[0].to_polars("sources").schema["is_guideline"] == pl.Boolean


async def test_labels_become_columns_without_taking_ours(vera):
    result, day = await vera.ask("Why?").result(), datetime.date(2026, 1, 5)
    first = {"ward": "A", "age": np.int64(70), "status": "new", "label_status": 1, "Text": "x", "day": day}
    frame = ssepipe.to_polars(labelled(result, first, {"ward": "B", "age": float("nan")}))
    assert frame["status"].to_list() == ["completed"] * 2
    assert frame.select("ward", "age", "label_label_status", "label_status", "label_Text", "day").rows() == [
        ("A", 70, "new", 1, "x", day),
        ("B", None, None, None, None, None),
    ]
    assert json.loads(frame["labels"][0]) == {**first, "day": "2026-01-05"}


async def test_chosen_labels_go_on_each_row_of_another_table(vera):
    result = await vera.ask("Why?").result()
    results = labelled(result, {"id": 1, "title": "mine", "ward": "A"}, {"id": 2})
    frame = ssepipe.to_polars(results, "sources", labels=["id", "title"])
    count = len(result.sources)
    assert frame.columns[-3:] == ["source_key", "id", "label_title"]
    assert frame.select("id", "label_title").rows() == [(1, "mine")] * count + [(2, None)] * count


async def test_labels_that_no_one_type_holds_become_text(vera):
    labels = [{"mixed": 1, "huge": 2**70, "half": "\ud800"}, {"mixed": "two", "huge": 1}]
    frame = ssepipe.to_polars(labelled(await vera.ask("Why?").result(), *labels))
    assert frame.select("mixed", "huge", "half").rows() == [("1", str(2**70), "\ufffd"), ("two", "1", None)]


async def test_a_stream_gives_its_tables(vera, sse_server):
    chunks = await vera.ask("Why?").to_pandas("chunks")
    assert [json.loads(payload) for payload in chunks.payload] == sse_server.answers[0].chunks
    assert (await vera.ask("Why?").to_polars())["text"].item() == sse_server.answers[1].text


async def test_mistakes_say_what_to_do(vera, monkeypatch):
    result = await vera.ask("Why?").result()
    with pytest.raises(ssepipe.UsageError, match="keep_chunks=True"):
        result.to_arrow("chunks")
    with pytest.raises(ssepipe.UsageError, match="use one of results, chunks"):
        result.to_arrow("answers")
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match=r"ssepipe\[pandas\]"):
        result.to_pandas()
