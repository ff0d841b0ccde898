"""`forking_archiver.py TARGET`: forks while it writes the run `run_slow`.

With `write`, two children then write runs of their own, one while the parent does and one after. With `idle`, a child
does nothing until its stdin is closed.
"""

import asyncio
import multiprocessing
import os
import sys

import ssepipe
from ssepipe.sinks.targets import sink_for

FORK = multiprocessing.get_context("fork")


def write(sink, name, may_start):
    may_start.wait()
    asyncio.run(ssepipe.Novo().run(name).into(sink))


async def main(target, mode):
    sink = sink_for(target)
    sink.linger, sink.timeout = 0.001, 60
    stream = ssepipe.Novo().run("run_slow")
    writing = asyncio.create_task(stream.into(sink))
    while not stream.snapshot().text:
        await asyncio.sleep(0.01)
    if mode == "idle":
        if not os.fork():
            print("forked", flush=True)
            os.read(0, 1)
            os._exit(0)
        await asyncio.Event().wait()
    starts = [FORK.Event(), FORK.Event()]
    children = [FORK.Process(target=write, args=(sink, f"run_sample_{n}", starts[n])) for n in range(2)]
    for child in children:
        child.start()
        await asyncio.sleep(0.02)
    starts[0].set()
    await writing
    starts[1].set()
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0]


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
