"""Time the exactly-once stores, each beside a plain bulk insert of the same rows with the same driver.

    python benchmarks/stores.py [--chunks N] [--streams N] [--rounds N] [--clock cpu|wall]

Figures are chunks per second, the best of the rounds. Unless you choose `wall`, the clock is the CPU time of this
process and of PostgreSQL's backends: other load disturbs it less, but it leaves out the waits for the disk.
  plain       the driver alone, given every table's rows ready made: the same tables and keys, one durable commit
  sink        the store, given batches of chunks: it also makes the rows, and commits each batch
  end to end  `novo.run(id).into(target)` over loopback HTTP, with the server in another process
  many        the same, with the chunks spread over many concurrent streams
"""

import argparse
import asyncio
import gc
import http.server
import itertools
import multiprocessing
import os
import sqlite3
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import attrs
import duckdb
import msgspec
import psutil
import psycopg
import pyarrow as pa
from workloads import novo_run

import ssepipe
from ssepipe.sinks import Batch
from ssepipe.sinks.tables import CHUNKS, RESULT_TABLES, Type, chunk_rows, result_rows
from ssepipe.sinks.tables.arrow import arrow_schema
from ssepipe.sinks.targets import sink_for
from ssepipe.sinks.writing.writer import BATCH_ITEMS

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from support.postgres_server import postgres_server


def serve(chunks, streams, addresses):
    long, short = (b"".join(novo_run(size, seed=0)[0]) for size in (chunks, chunks // streams))

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
            name = self.path.split("/")[3]
            self.wfile.write((long if name == "long" else short).replace(b"run_1", name.encode()))

    http.server.HTTPServer.request_queue_size = streams
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    addresses.put((f"http://127.0.0.1:{server.server_port}", short.count(b"id: ")))
    server.serve_forever()


def plain_sqlite(path, tables):
    with closing(sqlite3.connect(path)) as db, db:
        for table, rows in tables.items():
            db.executemany(f"INSERT INTO {table.name} VALUES ({','.join('?' * len(table.names))})", rows)


def plain_duckdb(path, tables):
    with duckdb.connect(path) as db:
        db.begin()
        for table, rows in tables.items():
            columns = [pa.array([row[n] for row in rows]) for n in range(len(table.names))]
            db.from_arrow(pa.table(columns, schema=arrow_schema(table))).insert_into(table.name)
        db.commit()


def plain_postgres(url, tables):
    with psycopg.connect(url) as db:
        for table, rows in tables.items():
            with db.cursor().copy(f"COPY {table.name} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)


def plain_jsonl(path, tables):
    for table, rows in tables.items():
        records = list(itertools.starmap(msgspec.defstruct(table.name, table.names, gc=False), rows))
        for name in (column.name for column in table.columns if column.type is Type.JSON):
            for record in records:
                setattr(record, name, msgspec.Raw(getattr(record, name) or "null"))
        with open(f"{path}.{table.name}", "wb") as file:
            file.write(msgspec.json.Encoder().encode_lines(records))
            file.flush()
            os.fsync(file.fileno())


async def through_sink(target, chunks, result):
    sink, times = sink_for(target), [entry.received_at for entry in result.log]
    await sink.open(running := attrs.evolve(result.info, status=None))
    for seq in range(0, len(chunks), BATCH_ITEMS):
        part = slice(seq, seq + BATCH_ITEMS)
        await sink.write(Batch(running, chunks[part], seq, times[part], lambda: result))
    await sink.close(result)


async def end_to_end(url, target, names):
    async with ssepipe.Novo("key", url) as novo:
        await asyncio.gather(*(novo.run(name).into(target) for name in names))


async def read(url):
    async with ssepipe.Novo("key", url) as novo:
        stream = novo.run("long", keep_chunks=True)
        return [chunk async for chunk in stream], await stream.result()


def cpu_clock(database):
    with psycopg.connect(database) as db:
        server = psutil.Process(db.info.backend_pid).parent()

    def clock():
        time.sleep(0.15)  # a backend's time is counted once it has ended
        times = server.cpu_times()
        return time.process_time() + times.children_user + times.children_system

    return clock


def measure(url, short_size, folder, new_database, options):
    chunks, result = asyncio.run(read(url))
    tables = {CHUNKS: chunk_rows("long", result.log), **{table: result_rows(table, result) for table in RESULT_TABLES}}
    tables = {table: rows for table, rows in tables.items() if rows}
    gc.freeze()  # these inputs are no part of the work
    numbers, names = itertools.count(), [f"run_{n}" for n in range(options.streams)]
    clock = cpu_clock(new_database()) if options.clock == "cpu" else time.perf_counter
    drivers = {
        "SQLite": (lambda: f"{folder}/{next(numbers)}.sqlite", plain_sqlite),
        "DuckDB": (lambda: f"{folder}/{next(numbers)}.duckdb", plain_duckdb),
        "PostgreSQL": (new_database, plain_postgres),
        "JSONL": (lambda: f"{folder}/{next(numbers)}.jsonl", plain_jsonl),
    }
    print(f"{len(chunks):,} chunks; many: {len(names)} streams of {short_size}")
    print(f"{'':11}{'plain':>12}{'sink':>12}{'ratio':>8}{'end to end':>12}{'many':>12}")
    for name, (new_target, plain) in drivers.items():
        ways = {
            "plain": lambda target, plain=plain: plain(target, tables),
            "sink": lambda target: asyncio.run(through_sink(target, chunks, result)),
            "whole": lambda target: asyncio.run(end_to_end(url, target, ["long"])),
            "many": lambda target: asyncio.run(end_to_end(url, target, names)),
        }
        best = defaultdict(float)
        for _, (way, write) in itertools.product(range(options.rounds), ways.items()):
            asyncio.run(end_to_end(url, target := new_target(), ["makes_the_tables"]))
            start = clock()
            write(target)
            best[way] = max(best[way], (short_size * len(names) if way == "many" else len(chunks)) / (clock() - start))
        plain_rate, sink_rate, whole, many = best.values()
        print(f"{name:11}{plain_rate:12,.0f}{sink_rate:12,.0f}{sink_rate / plain_rate:8.2f}{whole:12,.0f}{many:12,.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--chunks", type=int, default=100_000)
    parser.add_argument("--streams", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--clock", choices=["cpu", "wall"], default="cpu")
    options = parser.parse_args()
    spawn = multiprocessing.get_context("spawn")
    addresses = spawn.Queue()
    spawn.Process(target=serve, args=(options.chunks, options.streams, addresses), daemon=True).start()
    with tempfile.TemporaryDirectory() as folder, postgres_server(durable=True) as new_database:
        measure(*addresses.get(timeout=60), folder, new_database, options)


if __name__ == "__main__":
    main()
