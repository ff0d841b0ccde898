import json

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.odd_values import HUGE, TEXT, add_odd_run

import ssepipe
from ssepipe.operators.chunks.log import Entry
from ssepipe.sinks.tables import TABLES, chunk_rows, log_entries
from ssepipe.testing import Refuse, answer, cite, novo, paper, run, sources, text, tool


def rows(result, table):
    return result.to_arrow(table).to_pylist()


async def ask(question="What helps?", **options):
    async with ssepipe.Vera() as vera:
        return await vera.ask(question, keep_chunks=True, **options).result(check=False)


async def read_run(run_id="run_sample"):
    async with ssepipe.Novo() as client:
        return await client.run(run_id, keep_chunks=True).result()


async def test_an_answer_is_one_row_and_its_citations_join_its_sources(sse_server):
    result, meant = await ask(), sse_server.answers[0]
    [row] = rows(result, "results")
    assert (row["status"], row["question"], row["text"]) == ("completed", "What helps?", meant.text)
    assert row["thread_id"] == meant.thread_id
    assert row["duration_seconds"] == pytest.approx((row["ended_at"] - row["started_at"]).total_seconds(), abs=0.001)
    citations, by_index = rows(result, "citations"), rows(result, "sources")
    assert [(c["claim"], c["source_id"]) for c in citations] == [(c, n) for c, ids in meant.citations for n in ids]
    for citation in citations:
        assert row["text"][citation["start"] : citation["end"]] == citation["claim"]
        assert by_index[citation["source_index"]]["title"] == meant.sources[citation["source_id"]]["title"]
    assert sum(source["citation_count"] for source in by_index) == len(citations)


async def test_keys_are_present_and_unique(sse_server):
    results = [await ask(), await read_run()]
    for table in TABLES:
        keys = [tuple(row[name] for name in table.key) for row in ssepipe.to_arrow(results, table.name).to_pylist()]
        assert keys and len(set(keys)) == len(keys) and not any(None in key for key in keys)


async def test_a_refused_question_has_its_row(sse_server):
    sse_server.faults = Refuse(402, "NO_CREDIT")
    [row] = rows(await ask(), "results")
    assert (row["status"], row["error_code"], row["text"], row["ended_at"]) == ("failed", "NO_CREDIT", "", None)
    assert "402" in row["error"]


async def test_a_document_does_not_look_empty(sse_server):
    result = await ask(tools=["patientHandout"])
    [row] = rows(result, "results")
    assert result.text == ""
    assert row["text"] == json.loads(row["documents"])[0]["content"] == result.documents[0].content != ""


async def test_the_citations_of_documents_index_the_text_that_they_make(sse_server):
    handouts = [{"title": "T", "content": f"Please {cite(claim, 5)}."} for claim in ("rest", "drink")]
    calls = [tool("patientHandout", each, each, id=str(n)) for n, each in enumerate(handouts)]
    sse_server.add_answer(answer(sources(paper(5, "A trial")), *calls))
    result = await ask(tools=["patientHandout"])
    [row] = rows(result, "results")
    assert [row["text"][each["start"] : each["end"]] for each in rows(result, "citations")] == ["rest", "drink"]
    assert json.loads(row["documents"])[1]["citations"] == [{"start": 7, "end": 12, "source_ids": [5]}]
    assert rows(result, "sources")[0]["citation_count"] == row["citation_count"] == 2


async def test_a_stock_answer_lists_its_source_parts(sse_server):
    link = {"type": "source-url", "sourceId": "a", "url": "https://example.org/", "title": "A page"}
    sse_server.add_answer(answer(link, "See there."))
    async with ssepipe.AiSdk(sse_server.chat_url) as chat:
        [row] = rows(await chat.ask("Where?").result(), "sources")
    assert (row["kind"], row["title"], row["url"], row["source_id"]) == ("url", "A page", link["url"], None)
    assert json.loads(row["raw"]) == link


async def test_a_worker_is_not_counted_twice(sse_server):
    async with ssepipe.Novo() as client:
        root, *workers = await client.tree("run_sample").results()
    workers[0] = attrs.evolve(workers[0], usage=workers[0].turns[0].usage)  # as if it had a receipt of its own
    for table in ("results", "turns"):
        totals = ssepipe.to_pandas([root, *workers], table)[["cost_cents", "input_tokens"]].sum()
        assert list(totals) == [root.usage.cost_cents, root.usage.input_tokens]


async def test_withdrawn_content_is_in_the_log_alone(sse_server):
    restart = novo("model-step-restart", attempt=2, supersededTextIds=["t"], supersededToolCallIds=["c"])
    script = run(text("wrong", id="t"), tool("first", {}, 1, id="c"), restart, tool("second", {}, error="no", id="c"))
    sse_server.add_run("r", script)
    result = await read_run("r")
    assert rows(result, "results")[0]["text"] == ""
    assert [(c["name"], c["failed"], c["error"]) for c in rows(result, "tool_calls")] == [("second", True, "no")]
    assert [json.loads(row["payload"]) for row in rows(result, "chunks")] == sse_server.transcript("r").chunks


async def test_odd_values_survive_in_the_log_and_fit_the_other_columns(sse_server):
    cursors = add_odd_run(sse_server)
    result = await read_run("odd")
    chunks = rows(result, "chunks")
    assert [json.loads(row["payload"]) for row in chunks] == sse_server.transcript("odd").chunks
    assert [row["cursor"] for row in chunks[:4]] == [0, 1, 2**63 - 1, None]
    assert [int(row["big_cursor"]) for row in chunks[3:]] == cursors[3:]
    assert "data-x\ufffd\ufffd" in [row["type"] for row in chunks]
    assert rows(result, "results")[0]["text"] == TEXT
    assert json.loads(rows(result, "tool_calls")[0]["input"]) == {"id": HUGE, "note": "\0\udc00"}
    [turn] = rows(result, "turns")
    assert (turn["status"], turn["model"], turn["input_tokens"], turn["cost_cents"]) == ("completed", None, None, None)


async def test_offsets_hold_after_odd_characters_and_a_mistyped_source_is_kept_raw(sse_server):
    odd = paper(HUGE, ["not", "text"], year="in press", isGuideline="yes")
    sse_server.add_answer(answer(sources(odd), "\0\ud800😀 " + cite("re\0st", HUGE)))
    result = await ask()
    [row], [citation], [source] = (rows(result, table) for table in ("results", "citations", "sources"))
    assert row["text"][citation["start"] : citation["end"]] == citation["claim"] == "re\ufffdst"
    assert citation["source_index"] == source["source_index"]
    assert [source[name] for name in ("source_id", "title", "year", "is_guideline")] == [None] * 4
    assert json.loads(source["raw"]) == odd


@settings(derandomize=True, max_examples=100)
@given(st.lists(st.tuples(st.none() | st.integers(0, 2**70), st.integers(0, 2 * 10**15))))
def test_chunk_rows_turn_back_into_the_log(items):
    log = [Entry(seq, cursor, "a", "{}", microseconds / 1e6) for seq, (cursor, microseconds) in enumerate(items)]
    assert log_entries(chunk_rows("s", log)) == log
