"""A relay's CPU time, delay and memory, by the number of readers. The service runs in a process of its own."""

import asyncio
import json
import multiprocessing
import re
import resource
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

from aiohttp import web

import ssepipe
from ssepipe import operators as op
from ssepipe.testing import Server, answer, run, text, tool

TOKENS_A_SECOND, SECONDS = 50, 4
_SENT_AT = re.compile(rb'"delta":"([0-9.]+) ')


def serve(ports):
    async def stream(request):
        await (response := web.StreamResponse(headers={"Content-Type": "text/event-stream"})).prepare(request)
        for chunk in answer(text(*["word"] * TOKENS_A_SECOND * SECONDS)):
            if "delta" in chunk:
                await asyncio.sleep(1 / TOKENS_A_SECOND)
                chunk["delta"] = f"{time.time()} "
            await response.write(b"data: %b\n\n" % json.dumps(chunk).encode())
        return response

    async def main():
        await (runner := web.ServerRunner(web.Server(stream))).setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        ports.put(runner.addresses[0][1])
        await asyncio.Event().wait()

    asyncio.run(main())


async def live(port, streams, readers):
    delays, client = [], ssepipe.AiSdk(f"http://127.0.0.1:{port}")

    async def read(body, timed):
        async for data in body:
            if timed:
                delays.extend(time.time() - float(at) for at in _SENT_AT.findall(data))
        assert b"[DONE]" in data and b'"error"' not in data

    with tempfile.TemporaryDirectory() as folder:
        async with ssepipe.Relay(f"{folder}/relay.sqlite") as relay:
            began, before = time.process_time(), peak_megabytes()
            ids = [relay.start(client.ask("Hello")) for _ in range(streams)]
            await asyncio.gather(*(read(relay.attach(id), n == readers - 1) for id in ids for n in range(readers)))
            cpu, added = time.process_time() - began, peak_megabytes() - before
    median, worst = (1000 * statistics.quantiles(delays, n=100)[at] for at in (49, 98))
    return f"| {streams} | {readers} | {cpu:.2f} | {median:.0f} | {worst:.0f} | {added:.0f} |"


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(*arguments):
    return asyncio.run(live(*arguments))


async def late(steps):
    """The CPU time for the operator and for one late reader of a long run."""
    pieces = [piece for n in range(steps) for piece in (text(*["word "] * 50), tool("f", {"n": n}, {}, id=f"c{n}"))]
    with Server() as server, tempfile.TemporaryDirectory() as folder:
        server.add_run("run_1", run(*pieces))
        await ssepipe.Novo(server.api_key, server.url).run("run_1").into(f"{folder}/r.sqlite", f"{folder}/r.sse")
        async with ssepipe.Relay(f"{folder}/r.sqlite") as relay:
            times = []
            for body in (ssepipe.replay(f"{folder}/r.sse").pipe(op.to_ui_stream()), relay.attach("run_1")):
                began = time.process_time()
                async for _ in body:
                    pass
                times.append(f"{time.process_time() - began:.3f}")
        return f"| {len(server.transcript('run_1').chunks):,} | {' | '.join(times)} |"


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    context.Process(target=serve, args=[ports := context.Queue()], daemon=True).start()
    port = ports.get()
    print(f"Answers of {SECONDS} s at {TOKENS_A_SECOND} tokens a second, into SQLite\n")
    print(
        "| Streams | Readers of each | CPU s | Median delay ms | 99th percentile ms | Added MB |\n" + "|---" * 6 + "|"
    )
    for streams, readers in [(1, 1), (1, 100), (1, 1000), (10, 1), (100, 1), (100, 10)]:
        with ProcessPoolExecutor(1, context) as fresh:
            print(fresh.submit(measure, port, streams, readers).result())
    print("\n| Chunks | `to_ui_stream` CPU s | A late reader CPU s |\n|---|---|---|")
    for steps in (200, 2000):
        print(asyncio.run(late(steps)))
