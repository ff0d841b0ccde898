import asyncio
import csv
import json
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from support.odd_values import TEXT, add_odd_run

import ssepipe
from ssepipe.sinks import Csv, Parquet
from ssepipe.sinks.tables import TABLES, Type
from ssepipe.testing import Cut, Refuse, Stall, answer, run, text, tool

SINKS = {".parquet": Parquet, ".csv": Csv}


@pytest.fixture(params=SINKS)
def path(request, tmp_path):
    return tmp_path / f"out{request.param}"


@pytest.fixture
async def vera(sse_server):
    async with ssepipe.Vera() as client:
        yield client


@pytest.fixture
async def novo(sse_server):
    async with ssepipe.Novo() as client:
        yield client


def read(path, stem="out"):
    return (pd.read_csv if path.suffix == ".csv" else pd.read_parquet)(path.with_stem(stem))


def stems(path):
    return sorted(other.stem for other in path.parent.iterdir())


def csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


async def test_the_name_opens_as_the_results_with_the_other_tables_beside_it(vera, path):
    result = await vera.ask("Why?").into(path)
    assert stems(path) == ["out", *sorted(f"out_{table.name}" for table in TABLES[1:])]
    assert {other.stat().st_mode & 0o777 for other in path.parent.iterdir()} == {0o600}
    assert list(read(path).text) == [result.text]
    assert (pl.read_csv if path.suffix == ".csv" else pl.read_parquet)(path)["text"].to_list() == [result.text]
    assert duckdb.sql(f"SELECT text, typeof(started_at) FROM '{path}'").fetchall() == [
        (result.text, "TIMESTAMP WITH TIME ZONE")
    ]
    assert list(read(path, "out_citations").claim.unique()) == [citation.claim for citation in result.citations]


async def test_files_hold_the_same_values_as_frames(vera, novo, path, sse_server):
    add_odd_run(sse_server)
    streams = [vera.ask("Why?", keep_chunks=True), *(novo.run(n, keep_chunks=True) for n in ("run_sample", "odd"))]
    with SINKS[path.suffix](path) as sink:
        results = [await stream.into(sink) for stream in streams]
    for table in TABLES:
        expected = ssepipe.to_arrow(results, table.name)
        if path.suffix == ".parquet":
            assert pq.read_table(sink.paths[table.name]).equals(expected, check_metadata=True)
            continue
        for found, row in zip(csv_rows(sink.paths[table.name]), expected.to_pylist(), strict=True):
            for column in table.columns:
                cell, value = found[column.name], row[column.name]
                if column.type is Type.TIMESTAMP and value:
                    assert pd.Timestamp(cell) == value
                else:
                    assert cell.removeprefix("'") == ("" if value is None else str(value))
    assert read(path).text.iloc[-1].removeprefix("'") == TEXT


async def test_streams_at_the_same_time_share_files(vera, path):
    results = await asyncio.gather(*(vera.ask(f"Question {n}").into(path) for n in range(20)))
    assert len(stems(path)) == len(TABLES)
    assert sorted(read(path).stream_id) == sorted(result.stream_id for result in results)


async def test_a_block_gathers_streams_and_shows_nothing_until_it_ends(vera, path):
    with pytest.raises(ssepipe.Failed), SINKS[path.suffix](path) as sink:
        await vera.ask("Why?").into(sink)
        assert [other.suffix for other in path.parent.iterdir()] == [".partial"]
        await vera.ask("[error]").into(sink)
    assert list(read(path).status) == ["completed", "failed"]


async def test_an_earlier_run_stays_as_it_is(vera, path, caplog):
    await vera.ask("First?").into(path)
    before = {other: other.read_bytes() for other in path.parent.iterdir()}
    path.with_stem("out_turns.2").write_text("someone else's")
    await vera.ask("Second?").into(path)
    assert {other: other.read_bytes() for other in before} == before
    assert path.with_stem("out_turns.2").read_text() == "someone else's"
    assert list(read(path, "out.3").question) == ["Second?"]
    assert f"out.3{path.suffix}" in caplog.text


def test_separate_sinks_on_one_name_do_not_collide(sse_server, path):
    def ask(question):
        ssepipe.wait(vera.ask(question).into(SINKS[path.suffix](path, tables=["results"])))

    questions = [f"Question {n}" for n in range(8)]
    with ssepipe.Vera() as vera, ThreadPoolExecutor(8) as pool:
        list(pool.map(ask, questions))
    assert sorted(read(path, stem).question.item() for stem in stems(path)) == questions


async def test_a_stream_that_comes_again_is_never_twice_in_one_file(novo, path):
    with SINKS[path.suffix](path, tables=["chunks"]) as sink:
        await asyncio.gather(novo.run("run_sample").into(sink), novo.run("run_sample").into(sink))
    assert stems(path) == ["out", "out.2"]
    assert list(read(path).seq) == list(read(path, "out.2").seq) == list(range(len(read(path))))


async def test_a_rerun_that_adds_nothing_makes_no_files(novo, path):
    for _ in range(2):
        await novo.run("run_sample").into(path.with_name("store.sqlite"), path)
    assert [other.name for other in path.parent.glob(f"out.*{path.suffix[1:]}")] == [path.name]
    assert not list(path.parent.glob(".*"))


async def test_all_runs_are_read_with_each_stream_and_cost_once(novo, path, sse_server):
    add_odd_run(sse_server)
    sse_server.faults = [Cut(frames=-2), Refuse(404)]
    with SINKS[path.suffix](path) as sink:
        await novo.run("run_sample").into(sink, check=False)
        other = await novo.run("run_sample", key="=other", keep_chunks=True).into(sink)
    assert read(path).cost_cents.sum() == other.usage.cost_cents
    latest = [other, *[await novo.run(name, keep_chunks=True).into(path) for name in ("run_sample", "odd")]]
    for table in TABLES:
        assert sink.to_arrow(table.name).to_pylist() == ssepipe.to_arrow(latest, table.name).to_pylist()
    assert sink.to_arrow()["cost_cents"].to_pylist()[:2] == [other.usage.cost_cents, None]


async def test_the_highest_number_is_the_latest_also_after_a_deletion(vera, path):
    for question in ("First?", "Second?"):
        await vera.ask(question).into(SINKS[path.suffix](path, tables=["results"]))
    path.unlink()
    await vera.ask("Third?").into(SINKS[path.suffix](path, tables=["results"]))
    assert stems(path) == ["out.2", "out.3"]


async def test_a_folder_that_cannot_be_made_fails_before_the_question_is_sent(vera, path, sse_server):
    path.touch()
    with pytest.raises(ssepipe.SinkError, match=f"{path.name} failed: Not a directory"):
        await vera.ask("Why?").into(path / path.name)
    assert not sse_server.requests


def archiver(path, **options):
    code = "import sys, ssepipe; ssepipe.wait(ssepipe.Novo().run('long').into(sys.argv[1]))"
    return subprocess.Popen([sys.executable, "-c", code, path], stderr=subprocess.PIPE, text=True, **options)


@pytest.mark.slow
async def test_a_killed_process_leaves_no_file_under_a_final_name(sse_server, novo, path):
    sse_server.add_run("long", run(text(*map(str, range(5000)))))
    sse_server.faults = [Stall(-200)]
    with archiver(path) as process:
        while not sse_server.requests:
            await asyncio.sleep(0.01)
        process.kill()
    assert [other.suffix for other in path.parent.iterdir()] == [".partial"]
    await novo.run("long").into(path)
    assert list(read(path).status) == ["completed"]


@pytest.mark.slow
def test_a_full_disk_names_the_sink_and_leaves_nothing(sse_server, path):
    sse_server.add_run("long", run(text(*map(str, range(20_000)))))
    with archiver(path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))) as process:
        assert f"SinkError: the sink {path} failed: File too large" in process.communicate()[1]
    assert stems(path) == []


async def test_parquet_holds_back_one_row_group_at_most(novo, sse_server, tmp_path):
    sse_server.add_run("big", run(*(tool("read", {}, "x" * 2**20, id=str(n)) for n in range(20))))
    await novo.run("big").into(Parquet(tmp_path / "out.parquet", tables=["chunks"]))
    assert pq.ParquetFile(tmp_path / "out.parquet").num_row_groups > 1


@pytest.mark.parametrize("formula", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", "  =1", "＝1", "'quoted"])
async def test_csv_formulas_stay_text(sse_server, tmp_path, formula):
    sse_server.add_answer(answer(tool(formula, -5, 1), formula))
    async with ssepipe.AiSdk(sse_server.chat_url) as chat:
        await chat.ask(formula, key=formula).into(tmp_path / "out.csv")
    [row], [call] = csv_rows(tmp_path / "out.csv"), csv_rows(tmp_path / "out_tool_calls.csv")
    assert row["question"] == row["text"] == row["stream_id"] == call["name"] == "'" + formula
    assert {chunk["stream_id"] for chunk in csv_rows(tmp_path / "out_chunks.csv")} == {"'" + formula}
    assert json.loads(call["input"]) == -5


async def test_csv_can_tell_excel_its_encoding(vera, tmp_path):
    await vera.ask("≥65?").into(Csv(tmp_path / "out.csv", bom=True))
    assert (tmp_path / "out.csv").read_bytes().startswith(b"\xef\xbb\xbfstream_id,")
    assert pd.read_csv(tmp_path / "out.csv").question.item() == "≥65?"
