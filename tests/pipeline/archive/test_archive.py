import asyncio
import datetime
from contextlib import closing
from pathlib import Path

import pytest
from reactivex import operators as ops
from support.format_1 import unpack
from support.odd_values import add_odd_run
from support.store_readers import KINDS, TABLES, connect, execute, rows, tables

import ssepipe
from ssepipe import Archive
from ssepipe.sinks.targets import sink_for
from ssepipe.testing import Cut, Refuse, Stall, answer, cite, paper, sources, tool

FILES = ["sqlite", "duckdb", "jsonl"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def table_of(results, table, **options):
    """A claim's sources come in the order of the table's key, and not in that of its tag."""
    if table != "citations":
        return ssepipe.to_arrow(results, table, **options)
    whole = ssepipe.to_arrow(results, table, **options)
    places = {result.stream_id: place for place, result in enumerate(results)}
    keys = [(places[row["stream_id"]], row["citation_index"], row["source_index"]) for row in whole.to_pylist()]
    return whole.take(sorted(range(len(keys)), key=keys.__getitem__))


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


@pytest.fixture
async def study(target, sse_server, vera, novo):
    """The results that the store holds, oldest first."""
    add_odd_run(sse_server)
    sse_server.add_answer(
        answer(sources(paper(5, "A trial")), f"{cite('Rest', 5)}. {cite('Garlic', 6)}."), question="First?"
    )
    streams = [
        vera.ask("First?", key="z", labels={"case_id": "Q1", "ward": 3}, keep_chunks=True),
        vera.ask("Second?", key="y", labels={"case_id": "Q2", "ward": 3, "seen": True}, keep_chunks=True),
        vera.ask("[error]", key="x", labels={"case_id": "Q3", "day": "2026-01-05"}, keep_chunks=True),
        novo.run("run_sample", keep_chunks=True),
        novo.run("run_sample", key="same run", keep_chunks=True),
        novo.run("odd", keep_chunks=True),
    ]
    with sink_for(target) as sink:
        return [await stream.into(sink, check=False) for stream in streams]


async def test_every_table_and_result_comes_back_and_nothing_changes(study, target, tmp_path):
    before, archive = contents(tmp_path), Archive(target)
    for table in TABLES:
        expected = table_of(study, table, labels=["case_id"])
        assert len(expected) and archive.to_arrow(table) == expected
    assert archive.to_pandas("sources").equals(ssepipe.to_pandas(study, "sources", labels=["case_id"]))
    assert archive.to_polars().equals(ssepipe.to_polars(study))
    assert archive.results() == study
    assert archive.streams() == [result.info for result in study]
    assert contents(tmp_path) == before


@pytest.mark.parametrize("kind", ["sqlite"])
async def test_readers_that_overlap_leave_no_journals(study, target, tmp_path):
    before, store = contents(tmp_path), sink_for(target)
    for reader in [store.connect_to_read(), store.connect_to_read()]:
        reader.close()
    assert contents(tmp_path) == before


async def test_streams_are_chosen_by_id_label_and_status(study, target):
    archive = Archive(target)
    for selection, ids in [
        ({"ids": "y"}, ["y"]),
        ({"ids": []}, []),
        ({"labels": {"ward": 3}}, ["z", "y"]),
        ({"labels": {"ward": "3", "seen": True}}, ["y"]),
        ({"labels": {"seen": 1}}, []),
        ({"labels": {"day": datetime.date(2026, 1, 5)}}, ["x"]),
        ({"status": "failed"}, ["x"]),
        ({"status": ["failed", "completed"], "ids": ["z", "x"], "labels": {"ward": 3.0}}, ["z"]),
    ]:
        assert [result.stream_id for result in archive.results(**selection)] == ids
        assert archive.to_arrow(**selection)["stream_id"].to_pylist() == ids
    assert [result.stream_id for result in archive.results(ids=iter("xz"))] == ["x", "z"]
    assert archive.to_arrow("misses", labels={"ward": 3})["case_id"].to_pylist() == ["Q1"]
    assert archive.to_arrow("misses", ids=[]).column_names[-1] == "case_id"
    for wrong in ({"ids": "other"}, {"status": "done"}, {"label": {"ward": 3}}):
        with pytest.raises(ssepipe.UsageError):
            archive.results(**wrong)


async def test_a_number_that_could_be_either_of_two_ids_deletes_neither(new_target, vera):
    await vera.ask_many([("03", "Dose?"), ("3", "Route?")], into=(target := new_target("sqlite")))
    with pytest.raises(ssepipe.UsageError, match="several spellings"):
        Archive(target).delete(labels={"id": 3})
    assert len(Archive(target).streams()) == 2
    assert [info.question for info in Archive(target).streams(labels={"id": "3"})] == ["Route?"]


async def test_an_id_still_finds_its_streams_after_pandas_has_made_a_number_of_it(new_target, vera):
    target = new_target("sqlite")
    for patient in ("007", 7):
        [result] = await vera.ask_many([{"patient_id": patient, "question": "Dose?"}], into=target)
    await vera.ask("Dose?", labels={"patient_id": "07"}).into(target)
    assert Archive(target).delete(labels={"patient_id": "007"}) == [result.stream_id]


async def test_the_labels_that_a_stream_calls_its_ids_are_in_every_table(new_target, vera):
    stream = vera.ask("Why?", labels={"patient": "A", "other_id": 1})
    stream._shared.run.progress.update(id_labels=("patient",))
    await stream.into(target := new_target("sqlite"))
    assert Archive(target).to_arrow("sources").column_names[-2:] == ["source_key", "patient"]


def test_an_empty_store_has_empty_tables_and_a_missing_one_is_an_error(kind, target, tmp_path):
    archive = Archive(target)
    if kind in FILES:
        with pytest.raises(ssepipe.UsageError, match="no store"):
            archive.to_pandas()
        Path(target).touch()
    for table in TABLES:
        assert archive.to_arrow(table) == ssepipe.to_arrow([], table)
    assert (archive.results(), archive.streams(), archive.changes().changed) == ([], [], [])
    assert archive.delete(ids="a") == []
    assert set(contents(tmp_path).values()) <= {b""}


async def test_a_running_stream_is_in_the_tables_and_cannot_be_deleted(target, sse_server, novo):
    sse_server.faults, sink = [Stall(frames=5)], sink_for(target)
    stream, archive, sink.timeout = novo.run("run_sample", labels={"case_id": 1}), Archive(sink), 0.1
    writing = asyncio.create_task(stream.into(sink, check=False))
    await until(lambda: sse_server.requests and len(archive.to_arrow("chunks")) == 5)
    assert archive.to_arrow().select(["status", "case_id"]).to_pylist() == [{"status": "incomplete", "case_id": 1}]
    assert archive.changes(archive.changes().point).changed == ["run_sample"]
    with pytest.raises(ssepipe.SinkError, match="is being written"):
        archive.delete(ids="run_sample")
    await stream.aclose()
    await writing


def test_a_store_of_format_1_is_read_copied_and_cleaned(kind, target, new_target, tmp_path):
    unpack(kind, target)
    before, archive = contents(tmp_path), Archive(target)
    assert archive.to_arrow().select(["text", "ward"]).to_pylist()[0] == {"text": "Advise rest.", "ward": 3}
    assert len(archive.to_arrow("pauses")) == 0
    assert archive.changes().changed == ["question", "run_1"]
    assert contents(tmp_path) == before
    archive.copy_to(copy := new_target("sqlite"))
    assert [row["format_version"] for row in rows(copy, "results")] == [2, 2]
    assert archive.delete(ids="run_1") == ["run_1"]
    assert archive.results() == Archive(copy).results(ids="question")


async def test_a_pipeline_that_format_1_stored_keeps_its_citations(new_target, sse_server, vera):
    sse_server.add_answer(answer(sources(paper(1)), f"<guideline>{cite('Rest.', 1)}</guideline>"))
    target, copy = new_target("sqlite"), new_target("sqlite")
    result = await vera.ask("Dose?", key="k").pipe(ops.filter(bool)).into(target)
    execute(
        target,
        "UPDATE results SET format_version = NULL",
        "UPDATE ssepipe_streams SET info = json_remove(info, '$.processed', '$.began', '$.fingerprint', '$.question')",
        "UPDATE chunks SET payload = json_remove(payload, '$.text') WHERE type = 'passage'",
    )
    Archive(target).copy_to(copy)
    assert [row["claim"] for row in rows(copy, "citations")] == ["Rest."]
    for loaded in (ssepipe.load(target, "k"), *Archive(copy).results()):
        assert (loaded.status, loaded.citations, loaded.passages) == ("completed", result.citations, result.passages)


@pytest.mark.parametrize("kind", ["sqlite"])
async def test_streams_from_before_a_migration_get_the_new_tables_from_their_logs(study, target):
    new_tables = TABLES[6:]
    execute(target, "UPDATE results SET format_version = NULL", *(f"DELETE FROM {table}" for table in new_tables))
    for table in new_tables:
        assert Archive(target).to_arrow(table) == table_of(study, table, labels=["case_id"])


@pytest.mark.parametrize("kind", ["jsonl"])
async def test_a_log_that_was_copied_alone_has_all_its_tables(study, target, novo, tmp_path):
    (alone := tmp_path / "alone.jsonl").write_bytes(Path(target).read_bytes())
    claims = Archive(target).to_arrow("citations")["claim"]
    assert Archive(alone).to_arrow("citations")["claim"] == claims
    await novo.run("run_sample_2").into(alone)
    assert Archive(alone).to_arrow("citations")["claim"] == claims
    assert len(Archive(alone).to_arrow()) == len(study) + 1


async def test_changes_name_each_stream_that_an_incremental_load_must_read(target, sse_server, novo):
    archive = Archive(target)
    sse_server.faults = [Cut(frames=10), Refuse(404)]
    await novo.run("run_sample_1").into(target, check=False)
    await novo.run("run_sample_2").into(target)
    seen = archive.changes()
    assert seen.changed == ["run_sample_1", "run_sample_2"]

    def changed():
        nonlocal seen
        seen = archive.changes(seen.point)
        return seen.changed

    await novo.run("run_sample_2").into(target)
    assert changed() == []
    await novo.run("run_sample_1").into(target)
    assert changed() == ["run_sample_1"]
    await novo.run("run_sample_2", labels={"reviewed": True}).into(target)
    assert changed() == ["run_sample_2"]
    archive.delete(ids="run_sample_2")
    await novo.run("run_sample_3").into(target)
    assert (changed(), seen.present) == (["run_sample_3"], {"run_sample_1", "run_sample_3"})
    with pytest.raises(ssepipe.UsageError, match="has not reached"):
        archive.changes(seen.point + 1)


@pytest.mark.parametrize("destination", KINDS)
async def test_a_copy_is_the_same_store_and_costs_no_request(destination, study, target, new_target, sse_server, vera):
    requests, copy = len(sse_server.requests), new_target(destination)
    assert Archive(target).copy_to(copy, ids="y") == 1
    assert Archive(target).copy_to(copy) == len(study)
    point = Archive(copy).changes().point
    Archive(target).copy_to(copy)
    assert Archive(copy).changes(point).changed == []
    for table in TABLES:
        assert Archive(copy).to_arrow(table) == Archive(target).to_arrow(table)
    assert await vera.ask("Second?", key="y").into(copy) == study[1]
    assert len(sse_server.requests) == requests


@pytest.mark.parametrize("kind", ["sqlite"])
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
async def test_a_copy_to_files_is_one_set(suffix, study, target, tmp_path):
    Archive(target).copy_to(files := tmp_path / "out" / f"study.{suffix}")
    assert len(list(files.parent.iterdir())) == len(TABLES)
    for table in ("chunks", "citations", "turns"):
        assert sink_for(files).to_arrow(table) == table_of(study, table)
    assert sink_for(files).to_arrow()["cost_cents"] == ssepipe.to_arrow(study)["cost_cents"]


@pytest.mark.parametrize("kind", ["sqlite"])
async def test_a_copy_that_fails_publishes_no_files(study, target, tmp_path):
    with closing(connect(target)) as db:
        db.execute("DELETE FROM chunks WHERE seq = 3")
    with pytest.raises(ssepipe.SinkError, match=f"^the sink {target} failed: .* gap"):
        Archive(target).copy_to(tmp_path / "out" / "study.parquet")
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize("kind", ["sqlite"])
async def test_any_other_sink_gets_the_streams_anew(study, target, tmp_path):
    chunks = []
    Archive(target).copy_to(chunks.append, ids=["z", "y"])
    assert "".join(chunk.delta for chunk in chunks if chunk.type == "text-delta") == study[0].text + study[1].text
    for wrong in (target, tmp_path / "capture.sse"):
        with pytest.raises(ssepipe.UsageError):
            Archive(target).copy_to(wrong)


async def test_a_repeated_copy_keeps_the_labels_that_the_destination_has_added(target, new_target, vera):
    source = new_target("sqlite")
    await vera.ask("Dose?", key="k", labels={"ward": 1}).into(source)
    Archive(source).copy_to(target)
    await vera.ask("Dose?", key="k", labels={"grade": 5}).into(target)
    await vera.ask("Dose?", key="k", labels={"ward": 2}).into(source)
    Archive(source).copy_to(target)
    assert ssepipe.load(target, "k").info.labels == {"ward": 2, "grade": 5}
    assert Archive(target).to_arrow().select(["ward", "grade"]).to_pylist() == [{"ward": 2, "grade": 5}]
    point = Archive(target).changes().point
    Archive(source).copy_to(target)
    assert Archive(target).changes(point).changed == []


async def test_a_copy_goes_on_with_a_stream_and_replaces_no_other(target, new_target, sse_server, novo, vera):
    source = new_target("sqlite")
    sse_server.faults = [Cut(frames=10), Refuse(404)]
    await novo.run("run_sample").into(source, check=False)
    Archive(source).copy_to(behind := new_target("sqlite"))
    Archive(source).copy_to(target)
    result = await novo.run("run_sample").into(source)
    for store in (source, behind):
        Archive(store).copy_to(target)
        assert Archive(target).results() == [result]
    await vera.ask("One?", key="k").into(source)
    other = await vera.ask("Another?", key="k").into(target)
    with pytest.raises(ssepipe.UsageError, match="another stream under the id 'k'"):
        Archive(source).copy_to(target)
    assert ssepipe.load(target, "k") == other


async def test_a_runs_cost_outlasts_the_row_that_counted_it(study, target, new_target):
    cost = study[3].usage.cost_cents
    Archive(target).copy_to(copy := new_target("sqlite"), ids="same run")
    Archive(target).delete(ids="run_sample")
    for store in (copy, target):
        assert Archive(store).to_arrow(ids="same run")["cost_cents"].to_pylist() == [cost]
        assert len(Archive(store).to_arrow("turns", ids="same run")) == len(study[3].turns)


async def test_deleted_text_is_gone_from_the_files_and_the_rest_stays(kind, target, sse_server, vera, novo, tmp_path):
    secret = "Zyx Quorbax"
    await vera.ask("What helps?", key="kept").into(target)
    kept = tables(target)
    sse_server.add_answer(
        answer(sources(paper(5, secret)), tool("chart", {"name": secret}, secret * 9000), cite(secret, 5)),
        question=f"Is {secret} well?",
    )
    sse_server.faults = [Cut(0.9), *[Refuse(503)] * 10]
    for _ in range(2):  # so that replaced rows lie about too
        await vera.ask(f"Is {secret} well?", key=secret, labels={"patient": secret}).into(target, check=False)
        sse_server.faults = None
    await novo.tree("run_sample", labels={"note": secret}).into(target)
    assert kind not in FILES or any(secret.encode() in content for content in contents(tmp_path).values())

    archive = Archive(target)
    assert archive.delete(labels={"patient": secret}) == [secret]
    assert len(archive.delete(ids="run_sample")) > 1  # with its workers
    assert not any(secret.encode() in content for content in contents(tmp_path).values())
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} <= {0o600}
    assert tables(target) == kept
    assert (await vera.ask("Anew?", key=secret).into(target)).status == "completed"


@pytest.mark.parametrize("kind", ["sqlite", "duckdb"])
async def test_a_deletion_that_cannot_erase_says_so_and_can_be_repeated(target, vera, tmp_path):
    await vera.ask("Is Zyx Quorbax well?", key="k").into(target)
    (sink := sink_for(target)).timeout = 0.05
    with closing(connect(target)) as other:
        other.execute("CREATE TABLE mine AS SELECT 1 AS n")
        other.execute("BEGIN")
        other.execute("SELECT * FROM mine").fetchall()
        with pytest.raises(ssepipe.SinkError, match="keeps their text in the file"):
            Archive(sink).delete(ids="k")
    assert Archive(sink).delete(ids="k") == []
    assert not any(b"Quorbax" in content for content in contents(tmp_path).values())
    assert rows(target, "mine") == [{"n": 1}]


@pytest.mark.parametrize("selection", [{}, {"labels": {}}])
def test_deleting_everything_takes_more_than_leaving_out_the_selection(selection, tmp_path):
    with pytest.raises(ssepipe.UsageError, match="choose the streams"):
        Archive(tmp_path / "runs.sqlite").delete(**selection)


@pytest.mark.parametrize("piped", [False, True])
async def test_a_follower_gets_the_answer_that_the_writer_gets(piped, target, sse_server, vera):
    sse_server.faults, archive = [Stall(frames=6, seconds=0.5)], Archive(target)
    stream = vera.ask("What helps?", key="k")
    stream = stream.pipe(ops.map(lambda chunk: chunk)) if piped else stream
    writing = asyncio.create_task(stream.into(target))
    await until(lambda: sse_server.requests)

    async def text_of(chunks):
        return "".join([chunk.delta async for chunk in chunks if chunk.type == "text-delta"])

    live, live_text = await asyncio.gather(archive.follow("k").result(), text_of(archive.follow("k")))
    result = await writing
    assert result.citations
    assert (live, live.thread_id, live_text) == (result, result.thread_id, result.text)
    assert (late := await archive.follow("k").result(), late.stream_id) == (result, "k")


@pytest.mark.parametrize("faults", [[Cut(frames=30), Refuse(404)], [Refuse(404)]])
async def test_a_follower_gets_the_writers_error(faults, new_target, sse_server, novo):
    sse_server.faults = faults
    result = await novo.run("run_sample").into(target := new_target("sqlite"), check=False)
    with pytest.raises(ssepipe.StreamError) as caught:
        await Archive(target).follow("run_sample").result()
    assert (caught.value.partial, str(caught.value)) == (result, result.error)
    with pytest.raises(ssepipe.UsageError, match="holds no stream"):
        await Archive(target).follow("other").result()
