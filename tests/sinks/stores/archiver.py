"""A process that archives streams: `archiver.py TARGET NAME...`. Names other than runs' are questions' keys."""

import asyncio
import sys

import ssepipe
from ssepipe.sinks.targets import sink_for


async def archive(target, *names):
    novo, vera, sink = ssepipe.Novo(), ssepipe.Vera(), sink_for(target)
    sink.linger = 0.005  # so that a kill is likely to land in a commit
    streams = [novo.run(name) if name.startswith("run") else vera.ask("What helps?", key=name) for name in names]
    print("ready", flush=True)
    await asyncio.gather(*(stream.into(sink) for stream in streams))


if __name__ == "__main__":
    asyncio.run(archive(*sys.argv[1:]))
