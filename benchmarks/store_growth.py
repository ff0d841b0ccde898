"""How the stores' costs grow: with many streams at once, with large outputs, and with many stopped runs.

    python benchmarks/store_growth.py [many] [large] [resume] [--rounds N]

  many    500 streams of 200 chunks at once: chunks for each second of this process's CPU time, the best of the rounds
  large   one run with 300 tool outputs of 1 MB: the growth of a fresh process's peak memory
  resume  stopped runs in JSON Lines, resumed one after another: the bytes written

The server is in another process.
"""

import argparse
import asyncio
import http.server
import json
import multiprocessing
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import psutil
from workloads import novo_run

import ssepipe
from ssepipe.sinks.targets import sink_for

STREAMS = 500
SPAWN = multiprocessing.get_context("spawn")


def large_run():
    yield {"type": "data-novo-run-meta", "data": {"status": "running"}}
    for n in range(300):
        yield {"type": "tool-input-available", "toolCallId": str(n), "toolName": "read", "input": {}}
        yield {"type": "tool-output-available", "toolCallId": str(n), "output": os.urandom(500_000).hex()}
    yield {"type": "data-novo-terminal", "data": {"status": "completed"}}


def serve(addresses):
    frames = b"".join(novo_run(200, seed=0)[0]).split(b"\n\n")[:-1]
    bodies = {"many": frames, "resume": frames[: len(frames) // 2]}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            kind = (name := self.path.split("/")[3]).partition("_")[0]
            if "Last-Event-ID" in self.headers:
                if "X-Resume" not in self.headers:
                    self.wfile.write(b"HTTP/1.0 404 Not Found\r\n\r\n")
                    return
                kind = "many"
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
            if kind == "large":
                for n, chunk in enumerate(large_run()):
                    self.wfile.write(f"id: {n}\ndata: {json.dumps(chunk)}\n\n".encode())
            else:
                self.wfile.write(b"\n\n".join([*bodies[kind], b""]).replace(b"run_1", name.encode()))

    http.server.HTTPServer.request_queue_size = STREAMS
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    addresses.put((f"http://127.0.0.1:{server.server_port}", sum(b"id: " in frame for frame in frames)))
    server.serve_forever()


async def at_once(url, names, *targets):
    async with ssepipe.Novo("key", url) as novo:
        await asyncio.gather(*(novo.run(name).into(*targets) for name in names))


async def in_turn(url, names, sink, headers):
    async with ssepipe.Novo("key", url, headers=headers, retry=ssepipe.Retry(max_delay=0)) as novo:
        return {(await novo.run(name).into(sink, check=False)).status for name in names}


def places(folder, *kinds):
    return {kind: [f"{tempfile.mkdtemp(dir=folder)}/runs.{kind}"] * (kind != "no sink") for kind in kinds}


def many(url, size, folder, rounds):
    best = {}
    for _ in range(rounds):
        for kind, targets in places(folder, "no sink", "sqlite", "duckdb", "jsonl").items():
            asyncio.run(at_once(url, ["many_first"], *targets))
            start = time.process_time()
            asyncio.run(at_once(url, [f"many_{n}" for n in range(STREAMS)], *targets))
            best[kind] = max(best.get(kind, 0), STREAMS * size / (time.process_time() - start))
    for kind, rate in best.items():
        print(f"many    {kind:8}{rate:12,.0f} chunks/s")


def added_memory(url, targets):
    asyncio.run(at_once(url, ["many_first"], *targets))
    before = psutil.Process().memory_info().rss
    asyncio.run(at_once(url, ["large"], *targets))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before


def large(url, size, folder, rounds):
    for kind, targets in places(folder, "no sink", "sqlite", "duckdb", "jsonl").items():
        with ProcessPoolExecutor(1, SPAWN) as fresh:
            print(f"large   {kind:8}{fresh.submit(added_memory, url, targets).result() / 1e6:12,.0f} MB")


def resume(url, size, folder, rounds):
    for count in (200, 2000)[: 1 + (rounds > 1)]:
        names = [f"resume_{n}" for n in range(count)]
        with sink_for(f"{folder}/{count}.jsonl") as sink:
            assert asyncio.run(in_turn(url, names, sink, {})) == {"incomplete"}
            before = psutil.Process().io_counters().write_chars
            assert asyncio.run(in_turn(url, names, sink, {"X-Resume": "1"})) == {"completed"}
        print(f"resume  {count:<8,}{(psutil.Process().io_counters().write_chars - before) / 1e6:12,.1f} MB")


def main():
    cases = {case.__name__: case for case in (many, large, resume)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    addresses = SPAWN.Queue()
    SPAWN.Process(target=serve, args=(addresses,), daemon=True).start()
    url, size = addresses.get(timeout=60)
    for name in options.cases or cases:
        with tempfile.TemporaryDirectory() as folder:
            cases[name](url, size, folder, options.rounds)


if __name__ == "__main__":
    main()
