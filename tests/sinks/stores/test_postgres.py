"""A server that restarts, connections that break at the worst moment, and other settings than the usual."""

import asyncio
import logging
import threading
from contextlib import closing

import psycopg
import pytest
from support.postgres_server import postgres_server
from support.store_readers import connect, execute, logged, rows, tables

import ssepipe
from ssepipe.archive.log_reader import LogReader
from ssepipe.sinks import PostgreSQL
from ssepipe.sinks.stores.file_locks import lock_number
from ssepipe.sinks.stores.sql import SqlConnection
from ssepipe.testing import Stall, run, text

pytestmark = pytest.mark.postgres
OTHERS = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


@pytest.fixture(scope="module")
def server():
    with postgres_server() as own:
        yield own


async def restart(server):
    await asyncio.to_thread(server.stop)
    await asyncio.sleep(0.3)
    await asyncio.to_thread(server.start)


@pytest.mark.slow
async def test_busy_streams_and_a_follower_ride_out_a_restart(server, sse_server, novo, caplog):
    caplog.set_level(logging.DEBUG, "ssepipe")
    url, names = server(), [f"run_{n}" for n in range(10)]
    for name in names:
        sse_server.add_run(name, run(text(*(f"private{n} " for n in range(300)))))
    sse_server.pace, sink = 0.004, PostgreSQL(url)
    sink.linger = 0.005
    writing = asyncio.gather(*(novo.run(name).into(sink) for name in names))
    await until(lambda: len(sse_server.requests) == 10)
    async with LogReader(url) as reader:
        pages = reader.follow("run_0")
        seen = [await anext(pages)]
        await restart(server)
        seen += [page async for page in pages]
    results = await writing
    assert len(sse_server.requests) == 10
    assert [logged(url, name) for name in names] == [sse_server.transcript(name).chunks for name in names]
    assert [row["text"] for row in rows(url, "results")] == [result.text for result in results]
    assert [entry.seq for page in seen for entry in page.entries] == list(range(len(logged(url, "run_0"))))
    assert "the connection was lost" in caplog.text and "reconnected" in caplog.text
    assert "private" not in caplog.text and url.split(":")[2].split("@")[0] not in caplog.text


@pytest.mark.slow
async def test_an_idle_stream_takes_its_lock_again_unasked(server, sse_server, novo):
    sse_server.faults, url = [Stall(frames=5)], server()
    stream = novo.run("run_sample")
    writing = asyncio.create_task(stream.into(url, check=False))
    await until(lambda: sse_server.requests and len(logged(url, "run_sample")) == 5)
    await restart(server)
    await until(lambda: [lock for lock in rows(url, "pg_locks") if lock["locktype"] == "advisory"])
    await stream.aclose()
    await writing
    assert [info.status for info in ssepipe.stored(url)] == ["incomplete"]


@pytest.mark.slow
@pytest.mark.parametrize("held", [False, True])
async def test_a_stream_that_begins_during_a_restart_waits(held, server, novo):
    sink = PostgreSQL(url := server(), timeout=60)
    with sink if held else closing(connect(url)):
        await novo.run("run_sample_1").into(sink)
        await asyncio.to_thread(server.stop)
        writing = asyncio.create_task(novo.run("run_sample_2").into(sink))
        await asyncio.sleep(0.3)
        await asyncio.to_thread(server.start)
        assert await writing == ssepipe.load(url, "run_sample_2")


@pytest.mark.parametrize("went_through", [False, True])
async def test_each_commit_may_lose_its_connection(went_through, new_target, novo, monkeypatch):
    """The old session lives on with its locks, as behind a broken network."""
    await novo.run("run_sample").into(undisturbed := new_target("postgres"))
    commit, broken, left_open = SqlConnection.commit, [], []

    def commit_and_break(connection, changes):
        is_new = not any(changes[0] is earlier for earlier in broken)
        if went_through or not is_new:
            commit(connection, changes)
        if is_new:
            broken.append(changes[0])
            left_open.append(connection._db)
            connection.close = lambda: None
            raise psycopg.OperationalError

    monkeypatch.setattr(SqlConnection, "commit", commit_and_break)
    await novo.run("run_sample").into(url := new_target("postgres"))
    for db in left_open:
        db.close()
    assert len(left_open) >= 2
    assert tables(url) == tables(undisturbed)


async def test_a_stream_that_another_writer_took_meanwhile_fails_alone(postgres_url, sse_server, novo):
    sse_server.faults = [Stall(frames=5, seconds=1)] * 2
    with PostgreSQL(postgres_url) as sink, closing(connect(postgres_url)) as other:
        writes = [asyncio.create_task(novo.run(f"run_sample_{n}").into(sink)) for n in (1, 2)]
        await until(lambda: len(sse_server.requests) == 2)
        with sink._lock:  # so that the other writer comes first
            other.execute(f"SELECT pg_terminate_backend(pid) FROM {OTHERS}")
            other.execute("SELECT pg_advisory_lock(%s)", [lock_number("public\0run_sample_1")])
        with pytest.raises(ssepipe.SinkError, match="another writer took the stream"):
            await writes[0]
        assert await writes[1] == ssepipe.load(postgres_url, "run_sample_2")


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
async def test_first_writers_all_succeed_whatever_the_servers_isolation(level, postgres_url, novo, monkeypatch):
    execute(
        postgres_url, f"ALTER DATABASE {postgres_url.rpartition('/')[2]} SET default_transaction_isolation = '{level}'"
    )
    together, is_current = threading.Barrier(8), SqlConnection.is_current
    monkeypatch.setattr(SqlConnection, "is_current", lambda *given: (is_current(*given), together.wait(30))[0])
    results = await asyncio.gather(
        *(novo.run("run_sample", key=f"k{n}").into(PostgreSQL(postgres_url)) for n in range(8))
    )
    assert sum(row["cost_cents"] or 0 for row in rows(postgres_url, "results")) == results[0].usage.cost_cents
