import asyncio
import os
import socket
import stat
import threading
import time
from collections import namedtuple
from contextlib import closing
from pathlib import Path

import attrs
import duckdb
import pytest
from support.store_readers import DATABASES, connect, execute, jsonl_file, logged, rows

import ssepipe
from ssepipe.sinks import Batch, PostgreSQL, SQLite
from ssepipe.sinks.stores.session import OpenStream, Session
from ssepipe.sinks.stores.sql import SqlConnection
from ssepipe.sinks.targets import sink_for
from ssepipe.testing import Stall, answer, run, text, tool

FILES = ["sqlite", "duckdb", "jsonl"]


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


async def stalled(server, stream, sink, target):
    """A stream whose first five chunks are in the store, and whose rest comes a little later."""
    server.faults = [Stall(frames=5, seconds=0.8)]
    requests = len(server.requests)
    writing = asyncio.create_task(stream.into(sink))
    await until(lambda: len(server.requests) > requests and len(logged(target, stream.info.stream_id)) == 5)
    return writing


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


async def test_a_quiet_stream_is_durable_and_listed_while_it_runs(kind, target, sse_server, novo):
    sse_server.faults = [Stall(frames=5)]
    stream = novo.run("run_sample")
    writing = asyncio.create_task(stream.into(target, check=False))
    await until(lambda: sse_server.requests and len(logged(target, "run_sample")) == 5)
    assert [row["status"] for row in rows(target, "results")] == ["incomplete"] * (kind != "jsonl")
    assert [info.status for info in ssepipe.stored(target)] == [None]
    assert len(ssepipe.load(target, "run_sample", keep_chunks=True).log) == 5
    await stream.aclose()
    await writing


@pytest.mark.parametrize("kind", FILES)
async def test_files_and_journals_are_for_their_owner_only(kind, target, novo, tmp_path):
    umask = os.umask(0o022)
    try:
        with sink_for(target) as sink:
            await novo.run("run_sample").into(sink)
            modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}
    finally:
        os.umask(umask)
    assert kind == "jsonl" or any(name.endswith("wal") for name in modes)
    assert modes == dict.fromkeys(modes, 0o600)


@pytest.mark.slow
async def test_many_streams_share_commits_off_the_event_loop(target, sse_server, novo, monkeypatch):
    threads, commit = [], Session.commit
    monkeypatch.setattr(Session, "commit", lambda *a: threads.append(threading.current_thread()) or commit(*a))
    names = [f"run_{n:03}" for n in range(100)]
    for name in names:
        sse_server.add_run(name, run(name))
    await asyncio.gather(*(novo.run(name).into(target) for name in names))
    assert [row["text"] for row in rows(target, "results")] == names
    assert len(threads) < 2 * len(names)  # on its own, each stream commits three times or more
    assert threading.current_thread() not in threads


@pytest.mark.slow
async def test_a_slow_store_pauses_the_socket(new_target, sse_server, novo, monkeypatch):
    sse_server.add_run("run_big", run(text(*["x" * 10_000] * 4000)))
    may_commit, commit = threading.Event(), SqlConnection.commit

    def slow_commit(connection, changes):
        if changes[0].chunks:
            may_commit.wait()
        commit(connection, changes)

    monkeypatch.setattr(SqlConnection, "commit", slow_commit)
    stream = novo.run("run_big")
    writing = asyncio.create_task(stream.into(new_target("sqlite")))
    await asyncio.sleep(1)
    held = len(stream.snapshot().text)
    may_commit.set()
    assert held < 12_000_000 < len((await writing).text)


@pytest.mark.parametrize("kind", DATABASES)
async def test_a_refused_row_fails_only_its_own_stream(target, sse_server, novo):
    for name in ("run_a", "run_b", "run_c", "run_first"):
        sse_server.add_run(name, run("Private words." if name == "run_b" else name))
    await novo.run("run_first").into(target)
    execute(target, "CREATE UNIQUE INDEX one_text ON results ((nullif(text, '')))")
    execute(target, "INSERT INTO results (stream_id, text) VALUES ('mine', 'Private words.')")
    writes = [novo.run(name).into(target) for name in ("run_a", "run_b", "run_c")]
    a, b, c = await asyncio.gather(*writes, return_exceptions=True)
    assert "a row was refused" in str(b)
    assert "Private" not in str(b)
    assert (ssepipe.load(target, "run_a"), ssepipe.load(target, "run_c")) == (a, c)


@pytest.mark.slow
async def test_a_locked_file_fails_each_stream_that_lost_rows_and_the_next_run_resumes(new_target, sse_server, novo):
    target = new_target("sqlite")
    names = ["run_sample_1", "run_sample_2"]
    with SQLite(target, timeout=0.05) as sink:
        writes = [await stalled(sse_server, novo.run(name), sink, target) for name in names]
        with closing(connect(target)) as other:
            other.execute("BEGIN IMMEDIATE")
            for write in writes:
                with pytest.raises(ssepipe.SinkError, match=f"the sink {target} failed: another program has locked"):
                    await write
        for name in names:
            await novo.run(name).into(sink)
            assert sse_server.requests[-1].headers["Last-Event-ID"] == "4"
            assert logged(target, name) == sse_server.transcript(name).chunks


async def test_a_question_is_not_sent_if_its_intent_cannot_be_stored(new_target, sse_server, vera, novo):
    target = new_target("sqlite")
    await novo.run("run_sample").into(target)
    with closing(connect(target)) as other:
        other.execute("BEGIN IMMEDIATE")
        sink = SQLite(target, timeout=0.05)
        errors = await asyncio.gather(*(vera.ask("Why?").into(sink) for _ in range(5)), return_exceptions=True)
    assert all("locked" in str(error) for error in errors)
    assert not sse_server.answers


async def test_duckdb_waits_for_a_reader_and_then_says_so(new_target, novo):
    target = new_target("duckdb")
    await novo.run("run_sample_1").into(target)
    with duckdb.connect(target, read_only=True):
        with pytest.raises(ssepipe.SinkError, match="locked"):
            await novo.run("run_sample_2").into(ssepipe.sinks.DuckDB(target, timeout=0.1))
        writing = asyncio.create_task(novo.run("run_sample_2").into(target))
        await asyncio.sleep(0.2)
    assert (await writing).status == "completed"


@pytest.mark.slow
@pytest.mark.postgres
async def test_a_lost_connection_names_the_sink_without_its_password(postgres_url, sse_server, novo):
    with PostgreSQL(postgres_url, outage=0) as sink:
        writing = await stalled(sse_server, novo.run("run_sample"), sink, postgres_url)
        others = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        execute(postgres_url, f"SELECT pg_terminate_backend(pid) FROM {others}")
        with pytest.raises(ssepipe.SinkError, match="connection to the database was lost") as caught:
            await writing
        assert f"sink postgresql://{postgres_url.partition('@')[2]} failed" in str(caught.value)
        await novo.run("run_sample").into(sink)
    assert logged(postgres_url, "run_sample") == sse_server.transcript("run_sample").chunks


@pytest.mark.postgres
async def test_a_database_that_cannot_be_reached_costs_no_question(postgres_url, sse_server, vera):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        urls = {
            f"postgresql://tester:hunter22@127.0.0.1:{closed.getsockname()[1]}/db": "refused",
            f"postgresql://tester:hunter22@{postgres_url.partition('@')[2]}": "password authentication failed",
        }
        for url, cause in urls.items():
            with pytest.raises(ssepipe.SinkError, match=cause) as caught:
                await vera.ask("Why?").into(PostgreSQL(url, timeout=0.2))
            assert "hunter22" not in str(caught.value)
    assert not sse_server.requests


@pytest.mark.parametrize("login", ["me:hunter%zz", "me:my@hunter", "me:hunter/22", "me:22/hunter"])
def test_a_bad_url_is_not_quoted(login):
    with pytest.raises(ssepipe.UsageError) as caught:
        PostgreSQL(f"postgresql://{login}@127.0.0.1/db")
    assert "hunter" not in str(caught.value)


@pytest.mark.postgres
async def test_the_search_path_picks_the_schema(postgres_url, novo):
    execute(postgres_url, "CREATE TABLE results (mine int)", "CREATE SCHEMA agents")
    url = f"{postgres_url}?options=-csearch_path%3Dagents"
    assert await novo.run("run_sample").into(url) == ssepipe.load(url, "run_sample")
    assert rows(postgres_url, "results") == []


@pytest.mark.parametrize("kind", DATABASES)
@pytest.mark.parametrize("foreign", ["TABLE Results (stream_id TEXT)", "VIEW turns AS SELECT 1 AS one"])
async def test_a_table_that_is_not_ours_is_refused_untouched(foreign, target, sse_server, vera, tmp_path):
    execute(target, f"CREATE {foreign}")
    before = contents(tmp_path)
    with pytest.raises(ssepipe.SinkError, match="not ssepipe's"):
        await vera.ask("Why?").into(target)
    assert (contents(tmp_path), sse_server.requests) == (before, [])
    with pytest.raises(Exception, match="chunks"):
        rows(target, "chunks")


@pytest.mark.parametrize("kind", DATABASES)
async def test_other_tables_and_added_columns_are_welcome(target, novo):
    execute(target, "CREATE TABLE mine (n INTEGER)", "INSERT INTO mine VALUES (1)")
    await novo.run("run_sample_1").into(target)
    execute(target, "ALTER TABLE results ADD COLUMN note TEXT")
    await novo.run("run_sample_2").into(target)
    assert (rows(target, "mine"), len(rows(target, "results"))) == ([{"n": 1}], 2)


async def test_a_newer_format_is_refused_untouched(kind, target, novo, tmp_path):
    await novo.run("run_sample_1").into(target)
    if kind == "jsonl":
        streams = jsonl_file(target, "streams")
        streams.write_text(streams.read_text().replace('"format":2', '"format":3'))
    else:
        execute(target, "UPDATE ssepipe_format SET version = 3")
    before = contents(tmp_path), rows(target, "results")
    with pytest.raises(ssepipe.SinkError, match="format version 3"):
        await novo.run("run_sample_2").into(target)
    with pytest.raises(ssepipe.SinkError, match="format version 3"):
        ssepipe.stored(target)
    assert (contents(tmp_path), rows(target, "results")) == before


@pytest.mark.parametrize("kind", FILES)
async def test_another_kind_of_file_is_refused_untouched(target, novo, tmp_path):
    Path(target).write_text('{"mine": "no line break follows"}\n' * 200 + "{")
    before = contents(tmp_path)
    with pytest.raises(ssepipe.SinkError, match="left untouched"):
        await novo.run("run_sample").into(target)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("kind", FILES)
async def test_an_empty_file_becomes_a_store(target, novo):
    Path(target).touch()
    assert await novo.run("run_sample").into(target) == ssepipe.load(target, "run_sample")


@pytest.mark.slow
async def test_duckdb_does_not_keep_what_it_wrote_in_memory(new_target, sse_server, novo, monkeypatch):
    monkeypatch.setattr("ssepipe.sinks.stores.duckdb._MOST_CACHED_BYTES", 0)
    noise = [{"type": "data-noise", "data": os.urandom(50_000).hex()} for _ in range(1000)]
    sse_server.add_run("run_big", run(noise))
    with sink_for(target := new_target("duckdb")) as sink:
        await novo.run("run_big").into(sink)
        assert sum(row["memory_usage_bytes"] for row in rows(target, "duckdb_memory()")) < 40e6


async def test_a_higher_user_version_is_refused_untouched(new_target, novo, tmp_path):
    await novo.run("run_sample_1").into(target := new_target("sqlite"))
    assert rows(target, "pragma_user_version") == [{"user_version": 2}]
    execute(target, "PRAGMA user_version = 3")
    before = contents(tmp_path)
    with pytest.raises(ssepipe.SinkError, match="format version 3"):
        await novo.run("run_sample_2").into(target)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("kind", ["sqlite", "duckdb"])
async def test_the_journal_of_a_deleted_file_is_not_replayed(kind, target, novo):
    journal = Path(target + {"sqlite": "-wal", "duckdb": ".wal"}[kind])
    await novo.run("run_sample_1").into(target)
    with sink_for(target) as sink:
        await novo.run("run_sample_2").into(sink)
        left_by_a_crash = journal.read_bytes()
    os.remove(target)
    journal.write_bytes(left_by_a_crash)
    await novo.run("run_sample_3").into(target)
    assert [info.stream_id for info in ssepipe.stored(target)] == ["run_sample_3"]


@pytest.mark.postgres
async def test_a_connection_that_was_lost_while_idle_fails_no_stream(postgres_url, novo):
    async with PostgreSQL(postgres_url.replace("postgresql:", "postgresql+psycopg:")) as sink:
        await novo.run("run_sample_1").into(sink)
        others = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        execute(postgres_url, f"SELECT pg_terminate_backend(pid, 5000) FROM {others}")
        assert await novo.run("run_sample_2").into(sink) == ssepipe.load(postgres_url, "run_sample_2")


@pytest.mark.postgres
async def test_two_schemas_of_one_database_are_two_stores(postgres_url, novo):
    execute(postgres_url, "CREATE SCHEMA agents")
    urls = [
        postgres_url.replace("postgresql:", "postgresql+psycopg:"),
        f"{postgres_url}?options=-csearch_path%3Dagents",
    ]
    result = await novo.run("run_sample").into(*urls)
    assert [ssepipe.load(url, "run_sample") for url in urls] == [result, result]


async def test_awkward_questions_keys_and_labels_survive(target, sse_server, vera):
    awkward = "'; DROP TABLE chunks; -- %s ? \\N \0 \ud83d"
    sse_server.add_answer(answer(awkward))
    result = await vera.ask(awkward, key=awkward, labels={"n": 2**70, "path": Path("a")}).into(target)
    loaded = ssepipe.load(target, awkward)
    assert (loaded, loaded.info.question, loaded.info.labels) == (result, awkward, {"n": 2**70, "path": "a"})
    assert await vera.ask(awkward, key=awkward).into(target) == result
    assert len(sse_server.requests) == 1


async def test_a_cancelled_stream_lets_go_of_its_lock(target, sse_server, novo):
    sse_server.faults = [Stall(frames=5)]
    writing = asyncio.create_task(novo.run("run_sample").into(target))
    await until(lambda: sse_server.requests)
    waiting = asyncio.create_task(novo.run("run_sample").into(target))
    writing.cancel()
    assert (await waiting).status == "completed"
    assert logged(target, "run_sample") == sse_server.transcript("run_sample").chunks


@pytest.mark.parametrize(("owner", "step"), [(Session, "open"), (OpenStream, "add_batch"), (OpenStream, "add_result")])
def test_a_loop_that_shuts_down_leaves_no_stream_locked(owner, step, new_target, sse_server, novo, monkeypatch):
    target, reached, original = new_target("sqlite"), threading.Event(), getattr(owner, step)

    def linger_once(*arguments):
        if not reached.is_set():
            reached.set()
            time.sleep(0.1)
        return original(*arguments)

    async def abandon():
        writing = asyncio.create_task(novo.run("run_sample").into(target))
        await until(reached.is_set)
        return writing

    monkeypatch.setattr(owner, step, linger_once)
    assert asyncio.run(abandon()).cancelled()
    asyncio.run(asyncio.wait_for(novo.run("run_sample").into(target), 10))
    assert logged(target, "run_sample") == sse_server.transcript("run_sample").chunks


async def test_a_cancelled_write_and_the_next_one_may_share_a_commit(target, novo):
    stream = novo.run("run_sample")
    chunks, result, sink = [chunk async for chunk in stream], await stream.result(), sink_for(target)
    await sink.open(info := attrs.evolve(result.info, status=None))
    with sink._queueing:  # so that its thread takes both at once
        batches = [Batch(info, chunks[seq : seq + 5], seq, [0.0] * 5, stream.snapshot) for seq in (0, 5)]
        first, second = (asyncio.create_task(sink.write(batch)) for batch in batches)
        await asyncio.sleep(0)
        first.cancel()
    await second
    await sink.close(result)
    assert logged(target, "run_sample") == [chunk.raw for chunk in chunks[:10]]


async def test_a_subclass_that_overrides_write_gets_the_chunks_themselves(new_target, novo):
    seen = []

    class Watching(SQLite):
        async def write(self, batch):
            seen.extend(chunk.raw for chunk in batch)
            await super().write(batch)

    await novo.run("run_sample").into(Watching(target := new_target("sqlite")))
    assert seen
    assert seen == logged(target, "run_sample")


async def test_a_wrapper_around_write_gets_the_chunks_themselves(new_target, novo):
    store, seen = SQLite(new_target("sqlite")), []
    write = store.write
    store.write = lambda batch: (seen.extend(batch), write(batch))[1]
    await novo.run("run_sample").into(store)
    assert any(isinstance(chunk, ssepipe.TextDelta) for chunk in seen)


async def test_a_label_may_be_a_named_tuple(target, novo):
    await novo.run("run_sample", labels={"place": namedtuple("Place", "ward bed")(3, 7)}).into(target)
    assert ssepipe.load(target, "run_sample").info.labels == {"place": [3, 7]}


async def test_an_answer_that_is_asked_again_has_that_attempts_times(target, sse_server):
    sse_server.add_answer([{"type": "start"}, {"type": "error", "errorText": "Busy"}], answer("Rest."))
    first = await ssepipe.Vera().ask("Dose?", key="q").into(target, check=False)
    between = time.time()
    second = await ssepipe.Vera().ask("Dose?", key="q", again=True).into(target)
    assert first.status == "failed"
    assert first.info.started_at < between <= second.info.started_at == ssepipe.load(target, "q").info.started_at


async def test_entering_a_block_does_not_wait_for_a_commit(new_target):
    sink = SQLite(new_target("sqlite"))
    with sink._lock:
        await asyncio.wait_for(asyncio.to_thread(sink.__enter__), 30)
    sink.__exit__()


@pytest.mark.parametrize("words", ["Could not set lock on file", "File is already open in python.exe (PID 1)"])
async def test_duckdb_waits_for_a_lock_in_the_words_of_any_system(words, new_target, novo, monkeypatch):
    await novo.run("run_sample_1").into(target := new_target("duckdb"))
    refusals, connect_for_real = [duckdb.IOException(f"IO Error: {words}")] * 2, duckdb.connect

    def connect_later(*arguments, **options):
        if refusals:
            raise refusals.pop()
        return connect_for_real(*arguments, **options)

    monkeypatch.setattr(duckdb, "connect", connect_later)
    assert ((await novo.run("run_sample_2").into(target)).status, refusals) == ("completed", [])


async def test_duckdb_writes_a_large_set_in_pieces_and_each_row_once(new_target, sse_server, novo, monkeypatch):
    monkeypatch.setattr("ssepipe.sinks.tables.groups._SLICE_CHARACTERS", 1)
    sse_server.add_run("run_big", run(*(tool("read", {}, n, id=str(n)) for n in range(12))))
    target = new_target("duckdb")
    with monkeypatch.context() as crash:
        crash.setattr(SqlConnection, "_next_revision", lambda _: 1 / 0)  # after the pieces, in the last transaction
        with pytest.raises(ssepipe.SinkError):
            await novo.run("run_big").into(target)
    assert (len(rows(target, "tool_calls")), ssepipe.stored(target)[0].status) == (12, None)
    await novo.run("run_big").into(target)
    assert [row["output"] for row in rows(target, "tool_calls")] == list(map(str, range(12)))
