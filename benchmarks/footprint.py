"""What ssepipe adds besides CPU time: latency, memory, and time to import."""

import asyncio
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
from race import serve, server

OPEN_STREAMS, ARCHIVED = 5000, 1_000_000
BEGINNING = b'id: 0\ndata: {"type":"data-novo-run-meta","data":{}}\n\nid: 1\ndata: {"type":"text-start","id":"t"}\n\n'
END = b'id: 99999999\ndata: {"type":"data-novo-terminal","data":{"status":"completed"}}\n\n'


def delta(number, text):
    return b'id: %d\ndata: {"type":"text-delta","id":"t","delta":"%s"}\n\n' % (number + 2, text.encode())


async def write(request, response):
    await response.write(BEGINNING)
    if "clock" in request.path:  # each delta is the time at which it was sent
        for number in range(160):
            await asyncio.sleep(0.025)
            await response.write(delta(number, f"{time.monotonic()} "))
    elif "idle" in request.path:
        await response.write(b"".join(delta(number, "word ") for number in range(100)))
        await asyncio.sleep(600)
    else:
        for first in range(0, ARCHIVED, 500):
            await response.write(b"".join(delta(number, "word ") for number in range(first, first + 500)))
    await response.write(END)


def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


async def latency(url):
    """From the server's write to the consumer, beside a bare aiohttp read."""
    import ssepipe

    bare, iterated, batched = [], [], []
    async with aiohttp.ClientSession() as session, session.get(f"{url}/clock") as response:
        async for piece in response.content.iter_any():
            now = time.monotonic()
            bare += [now - float(line.split(b'"')[-2]) for line in piece.splitlines() if b"delta" in line]
    novo = ssepipe.Novo("key", url)
    async for chunk in novo.run("clock"):
        iterated += [time.monotonic() - float(chunk.delta)] if chunk.type == "text-delta" else []

    class Lingering:  # for the default time, as the stores do
        async def write(self, batch):
            batched.extend(time.monotonic() - float(c.delta) for c in batch if c.type == "text-delta")

    await asyncio.gather(*(novo.run("clock").into(Lingering()) for _ in range(200)))
    return {
        "async for, added at the median, ms": (statistics.median(iterated) - statistics.median(bare)) * 1e3,
        "200 unwatched streams, 99th percentile, ms": statistics.quantiles(batched, n=100)[-1] * 1e3,
        "200 unwatched streams, worst, ms": max(batched) * 1e3,
    }


async def open_streams(url):
    import ssepipe

    async with ssepipe.Novo("key", url) as novo:
        before = resident()
        streams = [novo.run("idle") for _ in range(OPEN_STREAMS)]
        results = asyncio.gather(*(stream.result(check=False) for stream in streams))
        for stream in streams:
            while not stream.snapshot().text:
                await asyncio.sleep(0.1)
        grown = resident() - before
    await results
    return {"KB for each of 5,000 open streams": grown / OPEN_STREAMS / 1e3}


async def archive(url):
    import ssepipe

    novo = ssepipe.Novo("key", url)
    before = resident()
    with tempfile.TemporaryDirectory() as folder:
        result = await novo.run("long").into(f"{folder}/runs.sqlite")
    assert len(result.text) == 5 * ARCHIVED
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return {"MB at the peak, archiving 1,000,000 chunks (5 MB of text)": (peak - before) / 1e6}


async def imports(_):
    def seconds(code):
        timed = f"import time; started = time.process_time(); {code}; print(time.process_time() - started)"
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        return min(float(subprocess.check_output([sys.executable, "-c", timed], env=environment)) for _ in range(7))

    main = "import aiohttp, attrs, cattrs, msgspec, reactivex, reactivex.operators"
    required = seconds(f"{main}, jiter, lazy_loader, markdown_it, regex, rich.console, rpds, typer")
    clients = seconds("from ssepipe import AiSdk, Novo, Vera")
    return {
        "import ssepipe, over its required dependencies": seconds("import ssepipe") / required,
        "with all three clients loaded": clients / required,
        "the same, over only aiohttp, attrs, cattrs, msgspec and reactivex": clients / seconds(main),
    }


MEASURES = {measure.__name__: measure for measure in (latency, open_streams, archive, imports)}

if __name__ == "__main__":
    if sys.argv[1:] == ["--serve"]:
        asyncio.run(serve(write))
    elif len(sys.argv) == 3:
        figures = asyncio.run(MEASURES[sys.argv[1]](sys.argv[2]))
        print(json.dumps({name: round(value, 2) for name, value in figures.items()}))
    else:
        with server(__file__) as url:
            for name in sys.argv[1:] or MEASURES:  # each in a fresh process, for the sake of the memory figures
                subprocess.run([sys.executable, __file__, name, url], check=True)
