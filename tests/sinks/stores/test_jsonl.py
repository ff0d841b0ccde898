import json
import os
import subprocess
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from store_readers import jsonl_file, logged, rows, tables

import ssepipe
from ssepipe.sinks.stores.jsonl import log
from ssepipe.testing import answer


@pytest.fixture
def kind():
    return "jsonl"


async def test_pandas_duckdb_and_jq_read_it(target, sse_server, novo, vera):
    await novo.run("run_sample").into(target)
    result = await vera.ask("What helps?").into(target)
    types = [chunk["type"] for chunk in sse_server.transcript("run_sample").chunks + sse_server.answers[0].chunks]

    assert [payload["type"] for payload in pd.read_json(target, lines=True)["payload"]] == types
    assert [kind for (kind,) in duckdb.execute("SELECT payload.type FROM read_json(?)", [target]).fetchall()] == types
    assert subprocess.check_output(["jq", "-r", ".payload.type", target], text=True).split() == types
    assert pd.read_json(jsonl_file(target, "results"), lines=True)["text"][1] == result.text
    assert list(pd.read_json(jsonl_file(target, "citations"), lines=True)["claim"].unique()) == list(
        dict.fromkeys(citation.claim for citation in result.citations)
    )


async def test_a_payload_of_several_lines_takes_one(target, sse_server, vera):
    tricky = b'data: {"type": "data-x",\ndata: "data": {"a":1,"payload":2,"received_at":3}}\n\n'
    sse_server.add_answer(answer(tricky, "Done."))
    result = await vera.ask("What helps?", key="k").into(target)
    assert logged(target, "k")[2]["data"] == {"a": 1, "payload": 2, "received_at": 3}
    assert ssepipe.load(target, "k") == result


@pytest.mark.parametrize("lost_bytes", [1, 30, 5000, 10**9])
async def test_a_file_that_lost_its_end_is_repaired_and_filled(lost_bytes, target, sse_server, novo):
    await novo.run("run_sample").into(target)
    whole = tables(target)
    os.truncate(target, max(os.path.getsize(target) - lost_bytes, 0))
    kept = Path(target).read_bytes().count(b"\n")
    await novo.run("run_sample").into(target)
    assert sse_server.requests[-1].headers.get("Last-Event-ID") == (str(kept - 1) if kept else None)
    assert tables(target) == whole


@pytest.mark.parametrize("table", ["chunks", "results"])
async def test_a_torn_last_line_is_cut_off(table, target, novo):
    await novo.run("run_sample").into(target)
    whole = tables(target)
    with jsonl_file(target, table).open("ab") as file:
        file.write(b'{"stream_id":"run_sam')
    await novo.run("run_sample").into(target)
    assert tables(target) == whole


async def test_lines_that_were_never_committed_are_not_doubled(target, sse_server, novo, monkeypatch):
    def write_and_fail(path, start, pieces):
        write_from(path, start, pieces)
        if pieces:
            raise OSError(28, "No space left on device")

    write_from = log.write_from
    with monkeypatch.context() as patch:
        patch.setattr(log, "write_from", write_and_fail)
        with pytest.raises(ssepipe.SinkError, match="No space left"):
            await novo.run("run_sample").into(target)
    assert rows(target, "chunks")
    await novo.run("run_sample").into(target)
    assert logged(target, "run_sample") == sse_server.transcript("run_sample").chunks


async def test_a_deleted_file_starts_afresh(target, sse_server, vera):
    await vera.ask("What helps?", key="k").into(target)
    os.remove(target)
    await vera.ask("What helps?", key="k").into(target)
    assert logged(target, "k") == sse_server.answers[1].chunks
    assert [row["thread_id"] for row in rows(target, "results")] == [sse_server.answers[1].thread_id]


async def test_a_deleted_sibling_is_written_again(target, novo):
    await novo.run("run_sample").into(target)
    whole = tables(target)
    jsonl_file(target, "turns").unlink()
    await novo.run("run_sample").into(target)
    assert tables(target) == whole


@pytest.mark.parametrize(
    "edit",
    [
        lambda lines: lines[1:],
        lambda lines: [*lines, lines[0]],
        lambda lines: [*lines, '{"mine": 1}\n'],
        lambda lines: [json.dumps(json.loads(line)) + "\n" for line in lines],
    ],
)
async def test_an_edited_file_is_refused_untouched(edit, target, novo):
    await novo.run("run_sample_1").into(target)
    with open(target) as file:
        edited = "".join(edit(file.readlines()))
    Path(target).write_text(edited)
    with pytest.raises(ssepipe.SinkError, match="changed by another program"):
        await novo.run("run_sample_2").into(target)
    assert Path(target).read_text() == edited


async def test_a_new_stream_reads_nothing_of_the_file(target, novo, monkeypatch):
    await novo.run("run_sample_1").into(target)
    monkeypatch.delattr(log, "read_at")
    monkeypatch.delattr(log, "line_at")
    assert (await novo.run("run_sample_2").into(target)).status == "completed"
