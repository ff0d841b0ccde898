"""Reads one stream with little memory and CPU time to spare, and prints how it ended.

Run as a program: CLIENT URL MEGABYTES. The caps count from after the imports.
"""

import asyncio
import json
import resource
import sys
import time
from pathlib import Path

import ssepipe

CPU_SECONDS = 20


def cap(megabytes):
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + megabytes * 2**20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + CPU_SECONDS,) * 2)


async def read(client, url, megabytes):
    if client == "sse":
        op, count = ssepipe.operators, 0
        frames = ssepipe.from_http(url).pipe(op.frame(), op.dedupe_by_cursor())
        cap(megabytes)
        async for _ in frames:
            count += 1
        return {"frames": count}
    stream = ssepipe.Vera("key", url).ask("Dose?") if client == "vera" else ssepipe.Novo("key", url).run("run_1")
    cap(megabytes)
    try:
        await stream.result()
    except ssepipe.StreamError as error:
        detail = len(getattr(error, "detail", None) or "")
        return {"error": type(error).__name__, "message": str(error), "text": error.partial.text, "detail": detail}


if __name__ == "__main__":
    print(json.dumps(asyncio.run(read(sys.argv[1], sys.argv[2], int(sys.argv[3])))))
