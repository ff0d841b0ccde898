import asyncio
import itertools
import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pytest
from support.store_readers import jsonl_file, logged, rows, tables

import ssepipe
from ssepipe.sinks.stores.jsonl.files import Files, files_at
from ssepipe.sinks.stores.jsonl.table_file import TableFile
from ssepipe.testing import Cut, Refuse, Stall, answer, run, text


@pytest.fixture
def kind():
    return "jsonl"


async def test_pandas_polars_duckdb_and_jq_read_it(jq, target, sse_server, novo, vera):
    await novo.run("run_sample").into(target)
    result = await vera.ask("What helps?").into(target)
    types = [chunk["type"] for chunk in sse_server.transcript("run_sample").chunks + sse_server.answers[0].chunks]

    assert [payload["type"] for payload in pd.read_json(target, lines=True)["payload"]] == types
    assert [kind for (kind,) in duckdb.execute("SELECT payload.type FROM read_json(?)", [target]).fetchall()] == types
    frame = pl.read_ndjson(target, schema={"stream_id": pl.String, "seq": pl.Int64, "payload": pl.String})
    assert frame["payload"].str.json_path_match("$.type").to_list() == types
    assert subprocess.check_output([jq, "-r", ".payload.type", target], text=True).split() == types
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


@pytest.mark.parametrize("lost_bytes", [2, 30, 5000, 10**9])
async def test_a_file_that_lost_its_end_is_repaired_and_filled(lost_bytes, target, sse_server, novo):
    await novo.run("run_sample").into(target)
    whole = tables(target)
    os.truncate(target, max(os.path.getsize(target) - lost_bytes, 0))
    kept = Path(target).read_bytes().count(b"\n")
    await novo.run("run_sample").into(target)
    assert sse_server.requests[-1].headers.get("Last-Event-ID") == (str(kept - 1) if kept else None)
    assert tables(target) == whole


def copy_of_the_log(target, name, content=None):
    copy = Path(target).with_name(f"{name}.jsonl")
    copy.write_bytes(Path(target).read_bytes() if content is None else content)
    return str(copy)


@pytest.mark.parametrize("cuts", [12, pytest.param(None, marks=pytest.mark.slow)])
async def test_the_log_alone_cut_at_any_byte_resumes_exactly_once(cuts, target, sse_server, novo):
    sse_server.add_run("run_1", run(text("肺炎", "half \ud83d")))
    whole = await novo.run("run_1").into(target)
    content = Path(target).read_bytes()
    sizes = range(len(content) + 1)
    for size in [0, 1, content.index(b"\n"), *sizes[-2:], *random.Random(0).sample(sizes, cuts)] if cuts else sizes:
        copy = copy_of_the_log(target, f"copy{size}", content[:size] + b'{"torn' * (size % 3 == 2))
        assert await novo.run("run_1").into(copy) == whole
        assert tables(copy) == tables(target)


async def test_the_log_alone_loads_and_costs_no_request(target, sse_server, novo, vera):
    results = [await novo.run("run_sample").into(target), await vera.ask("What helps?", key="k").into(target)]
    tail = await novo.run("run_sample_2", after=30).into(target, check=False)
    copy = copy_of_the_log(target, "alone")
    assert [info.stream_id for info in ssepipe.stored(copy)] == ["run_sample", "k", tail.stream_id]
    for result in [*results, tail]:
        loaded = ssepipe.load(copy, result.stream_id)
        assert (loaded.status, loaded.text, loaded.citations) == (result.status, result.text, result.citations)
    assert (await novo.run("run_sample").into(copy)).usage == results[0].usage
    assert (await vera.ask("What helps?", key="k").into(copy)).citations == results[1].citations
    assert len(sse_server.requests) == 3


@pytest.mark.parametrize("old", [False, True])
async def test_the_log_alone_gives_no_other_request_its_answer(old, target, sse_server, vera, novo):
    await vera.ask("What helps?", key="k").into(target)
    await novo.run("run_sample", key="run_sample_2b").into(target)
    lines = [json.loads(line) for line in Path(target).read_text().splitlines()]
    in_format_1 = "".join(json.dumps(dict(list(line.items())[:7])) + "\n" for line in lines).encode()
    copy = copy_of_the_log(target, "alone", in_format_1 if old else None)
    for other in (vera.ask("What harms?", key="k"), novo.run("run_sample_2", key="run_sample_2b")):
        with pytest.raises(ssepipe.UsageError, match="another request"):
            await other.into(copy)
    assert len(sse_server.requests) == 2


async def test_the_copied_files_are_the_whole_store(target, sse_server, vera, tmp_path):
    sse_server.faults = [Cut(), *[Refuse(503)] * 10]
    assert (await vera.ask("What helps?", key="k").into(target, check=False)).status == "incomplete"
    sse_server.faults = None
    (folder := tmp_path / "copy").mkdir()
    for file in tmp_path.glob("*.jsonl"):
        shutil.copy(file, folder)
    result = await vera.ask("What helps?", key="k").into(copy := str(folder / Path(target).name))
    assert [result.text] == [each.text for each in sse_server.answers] == [r["text"] for r in rows(copy, "results")]


async def test_deleted_files_leave_nothing_behind(target, vera, tmp_path):
    with ssepipe.sinks.Jsonl(target) as sink:
        await vera.ask("Patient one?", key="1").into(sink)
        for file in tmp_path.glob("*.jsonl"):
            file.unlink()
        assert not any(file.stat().st_size for file in tmp_path.iterdir())
        await vera.ask("Patient two?", key="2").into(sink)
    assert [info.stream_id for info in ssepipe.stored(target)] == ["2"]
    assert not any(b"Patient one" in file.read_bytes() for file in tmp_path.iterdir())


@pytest.mark.parametrize("end", [b'{"stream_id":"run_sam', b'{"torn\n', b"\n\n", b"\0" * 99, b'{"a\n\n{"b', b"12"])
async def test_a_torn_or_blank_end_is_passed_over_and_cut_off(end, target, novo, tmp_path):
    result = await novo.run("run_sample").into(target)
    whole = {file: file.read_bytes() for file in tmp_path.glob("*.jsonl") if file.stat().st_size}
    for file, content in whole.items():
        file.write_bytes(content + end)
    assert ssepipe.load(target, "run_sample") == result == await novo.run("run_sample").into(target)
    assert {file: file.read_bytes() for file in whole} == whole


@pytest.mark.parametrize(
    "lay_out",
    [
        lambda line: json.dumps(json.loads(line)) + "\r\n",
        lambda line: json.dumps(json.loads(line), sort_keys=True, separators=(",", ":")) + "\n",
        lambda line: f"\n{line}\n",
    ],
)
async def test_lines_that_were_laid_out_anew_are_read(lay_out, target, novo):
    result = await novo.run("run_sample").into(target)
    Path(target).write_text("".join(map(lay_out, Path(target).read_text().splitlines()[:20])))
    assert await novo.run("run_sample").into(target) == result == ssepipe.load(target, "run_sample")


async def test_a_write_that_fails_halfway_doubles_nothing(new_target, sse_server, novo, monkeypatch):
    def write_half(file, pieces):
        content = b"".join(pieces)
        write(file, [content if (works := next(writes) != failing) else content[: len(content) // 2]])
        if not works:
            raise OSError(28, "No space left on device")

    await novo.run("run_sample").into(undisturbed := new_target("jsonl"))
    write = TableFile._write
    monkeypatch.setattr(TableFile, "_write", write_half)
    for failing in range(7):  # noqa: B007 (`write_half` reads it)
        writes, target = itertools.count(), new_target("jsonl")
        with pytest.raises(ssepipe.SinkError, match="No space left"):
            await novo.run("run_sample").into(target)
        await novo.run("run_sample").into(target)
        assert tables(target) == tables(undisturbed)


async def test_a_log_that_is_cut_under_a_running_stream_gets_no_gap(target, sse_server, novo):
    sse_server.faults = [Stall(frames=5, seconds=0.5)]
    (sink := ssepipe.sinks.Jsonl(target)).linger = 0.01
    writing = asyncio.create_task(novo.run("run_sample").into(sink))
    while not (sse_server.requests and os.path.getsize(target)):
        await asyncio.sleep(0.01)
    os.truncate(target, 0)
    with pytest.raises(ssepipe.SinkError, match="changed the file"):
        await writing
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
        lambda lines: [*lines[:5], '{"torn\n', *lines[5:]],
        lambda lines: ["my notes"],
        lambda lines: ["{\n", '"a": 1\n', "}\n"],
    ],
)
async def test_an_edited_file_is_refused_untouched(edit, target, novo):
    await novo.run("run_sample_1").into(target)
    with open(target) as file:
        edited = "".join(edit(file.readlines()))
    Path(target).write_text(edited)
    with pytest.raises(ssepipe.SinkError, match="left untouched"):
        await novo.run("run_sample_2").into(target)
    assert Path(target).read_text() == edited


async def test_a_process_reads_the_log_through_only_once(target, novo, monkeypatch):
    await novo.run("run_sample_1").into(target)
    monkeypatch.delattr(files_at(target).log, "_decode")
    assert (await novo.run("run_sample_2").into(target)).status == "completed"


async def stopped_runs(target, server, novo, count):
    names = [f"run_sample_{n}" for n in range(count)]
    for name in names:
        server.faults = [Cut(0.8), Refuse(404)]
        await novo.run(name).into(target, check=False)
    return names


async def test_resuming_rewrites_no_file_and_every_reader_sees_each_row_once(target, sse_server, novo):
    names, path = await stopped_runs(target, sse_server, novo, 8), jsonl_file(target, "results")
    with path.open() as original:
        for name in (names[1], names[0], names[7], names[7], names[3]):
            await novo.run(name).into(target)
        assert os.path.samestat(os.fstat(original.fileno()), path.stat())
    assert b"  " * 100 in path.read_bytes()
    assert [row["stream_id"] for row in rows(target, "results")] == names
    assert sorted(pd.read_json(path, lines=True)["stream_id"]) == names
    assert sorted(pl.read_ndjson(path, schema={"stream_id": pl.String})["stream_id"]) == names
    assert [name for (name,) in duckdb.sql(f"SELECT stream_id FROM '{path}' ORDER BY 1").fetchall()] == names


@pytest.mark.parametrize("seed", range(3))
async def test_processes_that_take_turns_at_replacing_rows_keep_each_once(seed, target, new_target, sse_server, novo):
    chance, names = random.Random(seed), await stopped_runs(target, sse_server, novo, 5)
    views = [Files(target), Files(target)]  # what two processes remember of the files
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ssepipe.sinks.stores.jsonl.store.files_at", lambda _: chance.choice(views))
        for name in [*chance.choices(names, k=20), *names]:
            sse_server.faults = [Refuse(404)]
            await novo.run(name).into(target, check=False)
            assert [row["stream_id"] for row in rows(target, "results")] == names
        sse_server.faults = None
        for name in names:
            await novo.run(name).into(target)
    undisturbed = new_target("jsonl")
    for name in names:
        await novo.run(name).into(undisturbed)
    assert tables(target) == tables(undisturbed)


@pytest.mark.parametrize("blanked", [1, 40, -1])
async def test_a_line_that_a_crash_left_half_blanked_is_passed_over_and_removed(blanked, target, sse_server, novo):
    names, path = await stopped_runs(target, sse_server, novo, 3), jsonl_file(target, "results")
    first, *rest = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(first[blanked:].rjust(len(first)) + b"".join(rest))
    await novo.run(names[0]).into(target)
    assert [row["stream_id"] for row in rows(target, "results")] == names


@pytest.mark.slow
def test_a_reader_always_finds_each_stream_once_while_another_process_replaces_rows(target, sse_server):
    names = [f"run_sample_{n}" for n in range(20)]
    relabel = f"""
import ssepipe
for turn in range(12):
    for name in {names}:
        ssepipe.wait(ssepipe.Novo().run(name, labels={{"turn": turn}}).into({target!r}))
    print(flush=True)
"""
    with subprocess.Popen([sys.executable, "-c", relabel], stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        while True:
            assert sorted(ssepipe.Archive(target).to_arrow()["stream_id"].to_pylist()) == sorted(names)
            if writer.poll() is not None:
                break
    assert writer.returncode == 0
