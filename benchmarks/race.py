"""Race ssepipe against Python SSE clients over loopback HTTP, by client CPU time per frame.

Peers only frame, parse JSON and join the text (for `cited`, one regex pass at the end). For `openai` and
`anthropic` the peer is that vendor's SDK, iterated, which is its quickest way. ssepipe does its whole job
with default settings. Each timing is the first run in a fresh process, and every contender's text is checked.
"""

import argparse
import asyncio
import contextlib
import json
import os
import re
import resource
import subprocess
import sys
import time

from aiohttp import web
from contenders import CONTENDERS, LIBRARIES, OURS, VENDORS
from workloads import STYLES, anthropic_message, novo_run, openai_chat, vera_answer

LIVE_STREAMS, LIVE_SECONDS_PER_FRAME = 500, 0.025
# asyncio asks for 256 KiB on each read. With glibc's usual thresholds, a library may or may not pay for that.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": "1000000", "MALLOC_TRIM_THRESHOLD_": "10000000"}


def workload(name, seed, style):
    """Return (HTTP writes, frames per stream, streams, pause between writes, expected text)."""
    frames, text = {
        "replay": lambda: novo_run(100_000, seed),
        "large": lambda: novo_run(20, seed, output_words=1_000_000),
        "cited": lambda: vera_answer(3_000, seed),
        "openai": lambda: openai_chat(50_000, seed),
        "anthropic": lambda: anthropic_message(50_000, seed),
        "live": lambda: novo_run(160, seed),
    }[name]()
    frames = list(map(STYLES[style], frames))
    if name == "live":
        return frames, len(frames), LIVE_STREAMS, LIVE_SECONDS_PER_FRAME, text
    body = b"".join(frames)
    return [body[at : at + 16384] for at in range(0, len(body), 16384)], len(frames), 1, 0, text


async def serve(write):
    """Answer every request with `await write(request, response)`, and print the port."""

    async def stream(request):
        headers = {"Content-Type": "text/event-stream", "x-thread-id": "t"}
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        with contextlib.suppress(ConnectionError):
            await write(request, response)
        return response

    app = web.Application()
    app.router.add_route("*", "/{tail:.*}", stream)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=8192).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.sleep(900)


@contextlib.contextmanager
def server(*arguments):
    """Run a script that calls `serve`, in a process of its own. Yields its URL."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with subprocess.Popen([sys.executable, *arguments, "--serve"], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.terminate()


async def serve_workload(*work):
    writes, _, _, pause, _ = workload(*work)

    async def write(_, response):
        for piece in writes:
            await response.write(piece)
            await asyncio.sleep(pause)

    await serve(write)


async def time_one(contender, url, name, seed, style):
    _, frames, streams, _, expected = workload(name, seed, style)
    client, one = CONTENDERS[contender](url, name)
    async with client:
        started = time.process_time()
        texts = await asyncio.gather(*(one() for _ in range(streams)))
        if name == "cited" and contender not in (*OURS, "bytes_only"):
            texts = [re.sub(r"</?cite[^>]*>", "", text) for text in texts]
        spent = time.process_time() - started
    if contender != "bytes_only" and any(text != expected for text in texts):
        sys.exit(f"{contender} returned the wrong text")
    print(spent / frames / streams * 1e6)


def peers(name):
    return ["sdk"] if name in VENDORS else list(LIBRARIES)


def race(name, seed, style="plain", rounds=3, only=None):
    """Microseconds per frame for each contender, and the fastest library's time over each of ours."""
    command = [__file__, name, "--seed", str(seed), "--style", style]
    best = {}
    with server(*command) as url:
        for _ in range(rounds):
            for contender in only or [*peers(name), *OURS]:
                timing = [sys.executable, *command, "--time", contender, url]
                micros = float(subprocess.check_output(timing, env=os.environ | ALLOCATOR))
                best[contender] = round(min(micros, best.get(contender, micros)), 2)
    fastest = min(best[library] for library in peers(name) if library in best)
    ratios = {ours: round(fastest / best[ours], 2) for ours in OURS if ours in best}
    return {"workload": name, "style": style, "seed": seed, "ratios": ratios, "us_per_frame": best}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=["replay", "live", "large", "cited", *VENDORS])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--style", choices=list(STYLES), default="plain")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=list(CONTENDERS))
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--time", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    work = (args.workload, args.seed, args.style)
    if args.serve:
        asyncio.run(serve_workload(*work))
    elif args.time:
        asyncio.run(time_one(*args.time, *work))
    else:
        print(json.dumps(race(*work, args.rounds, args.only)))
