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
    sse_server.add_answer(answer(sources(paper(5, "A trial")), cite("Rest", 6)))
    results.append(await ask())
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
    assert (json.loads(row["raw"]), row["source_key"]) == (link, "a")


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


async def test_novos_approvals_are_in_the_calls_and_the_pauses(sse_server):
    def approval(call, **outcome):
        pause = {"id": f"input_{call}", "toolName": "publish", "toolCallId": call}
        asked = novo("input-requested", **pause, request={"kind": "approval_request"})
        return [tool("publish", {}, id=call), asked, *[novo("input-resolved", **pause, **outcome)] * bool(outcome)]

    script = run(
        *approval("a", status="resolved", decision="approve", resolvedAt="2026-11-03T10:00:00Z"),
        *approval("b", status="resolved", decision="deny", reason="Not yet."),
        *approval("c", status="cancelled"),
        *approval("d"),
        novo("input-resolved", id="theirs", toolCallId="d", workerRef="w", status="resolved", decision="approve"),
    )
    sse_server.add_run("r", script)
    result = await read_run("r")
    assert [call.approved for call in result.tool_calls] == [True, False, None, None]
    assert [row["approved"] for row in rows(result, "tool_calls")] == [True, False, None, None]
    pauses = rows(result, "pauses")
    assert [(p["tool_call_id"], p["status"], p["approved"], p["reason"]) for p in pauses[:4]] == [
        ("a", "resolved", True, None),
        ("b", "resolved", False, "Not yet."),
        ("c", "cancelled", None, None),
        ("d", "open", None, None),
    ]
    assert pauses[0]["service_resolved_at"].isoformat() == "2026-11-03T10:00:00+00:00"
    assert pauses[0]["started_at"] <= pauses[0]["ended_at"]


async def test_the_services_own_instants_have_their_own_columns(sse_server):
    meta = novo("run-meta", createdAt="2026-11-03T10:00:00Z", startedAt=1793700001000)
    turn = novo("step-terminal", stepNumber=0, modelLabel="m", perf={"firstTokenAt": "2026-11-03T11:00:03+01:00"})
    sse_server.add_run("r", [meta, *text("Done."), turn, novo("terminal", status="completed")])
    [row] = rows(await read_run("r"), "results")
    instants = [row[f"service_{name}_at"].isoformat() for name in ("created", "started", "first_token")]
    assert (instants, row["model_id"]) == ([f"2026-11-03T10:00:0{n}+00:00" for n in (0, 1, 3)], "m")


@pytest.mark.parametrize("in_documents", [False, True])
async def test_invented_citations_and_uncited_sentences_index_the_text(in_documents, sse_server):
    texts = [f"{cite('Rest helps', 5)}. Sleep helps too.", f"{cite('Garlic cures it', 99)}."]
    handouts = [{"title": "T", "content": each} for each in texts]
    calls = [tool("patientHandout", each, each, id=str(n)) for n, each in enumerate(handouts)]
    sse_server.add_answer(answer(sources(paper(5, "A trial")), *(calls if in_documents else [" ".join(texts)])))
    result = await ask(tools=["patientHandout"])
    [row], [miss], uncited = (rows(result, table) for table in ("results", "misses", "uncited"))
    assert row["text"][miss["start"] : miss["end"]] == miss["claim"] == "Garlic cures it"
    assert (miss["source_id"], miss["source_key"], miss["invented"]) == (99, "99", True)
    assert [row["text"][each["start"] : each["end"]] for each in uncited] == ["Sleep helps too.", "Garlic cures it."]
    assert row["uncited_count"] == 2


async def test_passages_index_the_text(sse_server):
    sse_server.add_answer(answer('See <guideline authority="WHO">rest first</guideline>.'))
    [passage] = rows(await ask(), "passages")
    assert list(passage.values())[2:] == [4, 14, "rest first", "guideline", "WHO"]


async def test_the_request_and_the_first_token_are_in_the_row(sse_server):
    result = await ask()
    info = attrs.evolve(result.info, options={"model": "m", "temperature": 0}, id_labels=("case",), started_at=10.0)
    [row] = rows(attrs.evolve(result, info=info, first_token_at=10.25), "results")
    assert (json.loads(row["request_options"]), row["id_labels"]) == (info.options, '["case"]')
    assert (row["model_id"], row["first_token_seconds"]) == ("m", 0.25)


@settings(derandomize=True, max_examples=100)
@given(st.lists(st.tuples(st.none() | st.integers(0, 2**70), st.integers(0, 2 * 10**15))))
def test_chunk_rows_turn_back_into_the_log(items):
    log = [
        Entry(seq, cursor, "a", "1", microseconds / 1e6, f"e{seq}" if seq % 2 else None)
        for seq, (cursor, microseconds) in enumerate(items)
    ]
    assert log_entries(chunk_rows("s", log)) == log
