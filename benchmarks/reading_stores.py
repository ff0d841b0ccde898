"""Time `Archive` on stores of many answers, in seconds of this process's CPU time.

    python benchmarks/reading_stores.py [--results N] [--kinds sqlite duckdb jsonl postgres]

The stores are filled with copies of the sample server's answers, under other ids and labels. So that the store of
100,000 stays small, only 1,000 of them have their logs: those are what `results` and `copy_to` read.
"""

import argparse
import asyncio
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import attrs
import pandas  # noqa: F401 (so that importing it is not timed)

import ssepipe
from ssepipe.sinks.stores.connection import Change, info_json
from ssepipe.sinks.stores.jsonl.files import files_at
from ssepipe.sinks.tables import CHUNKS, RESULT_TABLES, chunk_rows, result_rows
from ssepipe.sinks.tables.groups import groups_of
from ssepipe.sinks.targets import sink_for
from ssepipe.testing import Server

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from support.postgres_server import postgres_server

WITH_LOGS = 1000


async def samples():
    with Server() as server:
        async with ssepipe.Vera(server.api_key, server.url) as vera:
            return [await vera.ask(f"What is dose {n}?", keep_chunks=True).result() for n in range(20)]


def fill(target, results, count):
    rows = [{table: result_rows(table, result) for table in RESULT_TABLES} for result in results]

    def change(n):
        sample, name = results[n % len(results)], f"{n:032x}"
        labels = {"id": f"Q{n // 4}", "arm": "ab"[n % 2], "repeat": n // 2 % 2, "logged": n < WITH_LOGS}
        info = attrs.evolve(sample.info, stream_id=name, labels=labels, id_labels=("id", "arm", "repeat"))
        derived = {table: [(name, *row[1:]) for row in own] for table, own in rows[n % len(results)].items()}
        derived[RESULT_TABLES[0]] = result_rows(RESULT_TABLES[0], attrs.evolve(sample, info=info))
        chunks = CHUNKS.transposed(chunk_rows(name, sample.log)) if n < WITH_LOGS else []
        return Change(name, chunks, info_json(info), derived, stopped=True)

    with sink_for(target).writing() as (connection, _):
        for group in groups_of(2000, map(change, range(count))):
            connection.commit(group)


def measure(target, folder):
    archive, logged = ssepipe.Archive(target), {"logged": True}
    steps = {
        "results table": archive.to_pandas,
        "citations table": lambda: archive.to_pandas("citations"),
        "changes": lambda: archive.changes().changed,
        "1,000 Results": lambda: archive.results(labels=logged),
        "copy 1,000": lambda: range(archive.copy_to(f"{tempfile.mkdtemp(dir=folder)}/copy.sqlite", labels=logged)),
        "delete 4": lambda: archive.delete(labels={"id": "Q1"}),
    }
    for name, step in steps.items():
        start = time.process_time()
        size = len(step())
        print(f"  {name:16}{time.process_time() - start:7.2f} s {size:12,}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--results", type=int, default=10_000)
    parser.add_argument("--kinds", nargs="+", default=["sqlite", "duckdb", "jsonl", "postgres"])
    options = parser.parse_args()
    results = asyncio.run(samples())
    for kind in options.kinds:
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            target = stack.enter_context(postgres_server())() if kind == "postgres" else f"{folder}/study.{kind}"
            fill(target, results, options.results)
            files_at.cache_clear()  # as in a new process
            print(kind)
            measure(target, folder)


if __name__ == "__main__":
    main()
