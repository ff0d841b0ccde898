"""Time the Parquet, CSV and Kafka sinks, each beside a plain bulk write of the same rows with the same driver.

    python benchmarks/file_sinks.py [--chunks N] [--rounds N]

Figures are chunks per second of this process's CPU time, the best of the rounds.
  plain       the driver alone, given every table's rows ready made
  sink        the sink, given batches of chunks: it also has to make the rows
  end to end  `novo.run(id).into(target)` over loopback HTTP
The HTTP server and librdkafka's mock cluster run in another process.
"""

import argparse
import asyncio
import csv
import gc
import http.server
import itertools
import multiprocessing
import os
import tempfile
import time
from collections import defaultdict

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from confluent_kafka import Producer
from workloads import novo_run

import ssepipe
from ssepipe.sinks import Batch
from ssepipe.sinks.tables import CHUNKS, RESULT_TABLES, chunk_rows, result_rows
from ssepipe.sinks.tables.arrow import arrow_schema
from ssepipe.sinks.targets import sink_for
from ssepipe.sinks.writing.writer import BATCH_ITEMS


def serve(chunks, addresses):
    body = b"".join(novo_run(chunks, seed=0)[0])

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n" + body)

    cluster = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [broker] = cluster.list_topics(timeout=10).brokers.values()
    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    addresses.put((f"http://127.0.0.1:{server.server_port}", f"{broker.host}:{broker.port}"))
    server.serve_forever()


def plain_parquet(path, tables):
    for table, rows in tables.items():
        columns = [pa.array([row[n] for row in rows]) for n in range(len(table.columns))]
        with open(f"{path}.{table.name}", "wb") as file:
            pq.write_table(pa.table(columns, schema=arrow_schema(table)), file, compression="zstd")
            file.flush()
            os.fsync(file.fileno())


def plain_csv(path, tables):
    for table, rows in tables.items():
        with open(f"{path}.{table.name}", "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([table.names, *rows])
            file.flush()
            os.fsync(file.fileno())


def plain_kafka(url, tables):
    broker, topic = url.removeprefix("kafka://").split("/")
    settings = {"enable.idempotence": True, "compression.type": "lz4", "queue.buffering.max.messages": 0}
    producer = Producer({"bootstrap.servers": broker, "message.max.bytes": 100_000_000, **settings})
    names, headers = CHUNKS.names, [("table", b"chunks"), ("format", b"1")]
    for seq, row in enumerate(tables[CHUNKS]):  # the sink sends no other table unless it is asked to
        record = dict(zip(names, row, strict=True))
        record["payload"] = msgspec.Raw(record["payload"])
        producer.produce(topic, msgspec.json.encode(record), row[0], headers=[("seq", b"%d" % seq), *headers])
    producer.flush()


def through_sink(target, chunks, result):
    sink, times = sink_for(target), [entry.received_at for entry in result.log]
    sink.open(result.info)
    for seq in range(0, len(chunks), BATCH_ITEMS):
        part = slice(seq, seq + BATCH_ITEMS)
        sink.write(Batch(result.info, chunks[part], seq, times[part], lambda: result))
        sink.flush()
    sink.close(result)


async def read(url):
    async with ssepipe.Novo("key", url) as novo:
        stream = novo.run("run_1", keep_chunks=True)
        return [chunk async for chunk in stream], await stream.result()


async def end_to_end(url, target):
    async with ssepipe.Novo("key", url) as novo:
        await novo.run("run_1").into(target)


def measure(url, broker, folder, rounds):
    chunks, result = asyncio.run(read(url))
    rows = chunk_rows(result.stream_id, result.log)
    tables = {CHUNKS: rows, **{table: result_rows(table, result) for table in RESULT_TABLES}}
    gc.freeze()  # these inputs are no part of the work
    drivers = {
        "Parquet": (f"{folder}/{{}}.parquet", plain_parquet),
        "CSV": (f"{folder}/{{}}.csv", plain_csv),
        "Kafka": (f"kafka://{broker}/topic{{}}", plain_kafka),
    }
    numbers = itertools.count()
    print(f"{len(rows):,} chunks\n{'':8}{'plain':>12}{'sink':>12}{'ratio':>8}{'end to end':>12}")
    for name, (pattern, plain) in drivers.items():
        ways = {
            "plain": lambda target, plain=plain: plain(target, tables),
            "sink": lambda target: through_sink(target, chunks, result),
            "whole": lambda target: asyncio.run(end_to_end(url, target)),
        }
        best = defaultdict(float)
        for _, (way, write) in itertools.product(range(rounds), ways.items()):
            start = time.process_time()
            write(pattern.format(next(numbers)))
            best[way] = max(best[way], len(rows) / (time.process_time() - start))
        ratio = best["sink"] / best["plain"]
        print(f"{name:8}{best['plain']:12,.0f}{best['sink']:12,.0f}{ratio:8.2f}{best['whole']:12,.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--chunks", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    spawn = multiprocessing.get_context("spawn")
    addresses = spawn.Queue()
    spawn.Process(target=serve, args=(options.chunks, addresses), daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        measure(*addresses.get(timeout=60), folder, options.rounds)


if __name__ == "__main__":
    main()
