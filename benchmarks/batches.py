"""What one process spends on a batch of live runs: the figures behind the estimate in docs/ray.md."""

import asyncio
import json
import resource
import subprocess
import sys
import time
from pathlib import Path

import psutil
import psycopg
from footprint import BEGINNING, END, delta, resident
from race import serve, server

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.postgres_server import postgres_server

STREAMS, FRAMES, RATE = 1000, 200, 10  # the last in frames a second, for each stream


async def write(_, response):
    await response.write(BEGINNING)
    for number in range(FRAMES):
        await response.write(delta(number, "word "))
        await asyncio.sleep(1 / RATE)
    await response.write(END)


async def follow(url, store=None):
    import ssepipe

    novo = ssepipe.Novo("key", url)
    await novo.run_many([], into=store)  # so that imports are not counted
    memory, cpu = resident(), time.process_time()
    runs = [f"run_{number}" for number in range(STREAMS)]
    results = await novo.run_many(runs, concurrency=STREAMS, into=store, progress=False)
    cpu, peak = time.process_time() - cpu, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    assert all(result.text == "word " * FRAMES for result in results)
    assert max(r.info.started_at for r in results) < min(r.ended_at for r in results), "not all were open at once"
    return {"CPU µs per frame": cpu / STREAMS / FRAMES * 1e6, "KB per open stream": (peak - memory) / STREAMS / 1e3}


def in_a_fresh_process(*arguments):
    return json.loads(subprocess.check_output([sys.executable, __file__, *arguments]))


def with_postgres(url):
    with postgres_server(durable=True) as new_database, psycopg.connect(store := new_database()) as db:
        postmaster = psutil.Process(db.info.backend_pid).parent()

        def cpu():  # of the living processes, and of those that have ended
            return sum(sum(process.cpu_times()[:4]) for process in [postmaster, *postmaster.children()])

        before = cpu()
        figures = in_a_fresh_process(url, store)
        time.sleep(1)
        (size,) = db.execute("SELECT pg_total_relation_size('chunks')").fetchone()
        frames = STREAMS * FRAMES
        return figures | {"database CPU µs per frame": (cpu() - before) / frames * 1e6, "bytes per row": size / frames}


if __name__ == "__main__":
    if sys.argv[1:] == ["--serve"]:
        asyncio.run(serve(write))
    elif sys.argv[1:]:
        print(json.dumps(asyncio.run(follow(*sys.argv[1:]))))
    else:
        with server(__file__) as url:
            for name, measure in {"no sink": in_a_fresh_process, "PostgreSQL": with_postgres}.items():
                print(f"{name}:", ", ".join(f"{value:.0f} {what}" for what, value in measure(url).items()))
