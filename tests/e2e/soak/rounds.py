"""A round of the soak: many trials at once, against one server and one store of each kind."""

import asyncio
import contextlib
import gc
import os
import tempfile
import threading
import time
import warnings
from collections import Counter
from random import Random

from e2e.soak.judge import judge, read_tables
from e2e.soak.trial import Trial

from ssepipe.testing import AnotherAnswer, RandomFaults, Server

WEATHERS = ["recoverable", "restarts", "fatal"]
_AT_ONCE = 40
_LONGEST = 90  # seconds, after which a round counts as hung


def run_round(seed, streams, new_database):
    """Returns counts of what happened, and what was wrong."""
    weather, counts, wrong = WEATHERS[seed % len(WEATHERS)], Counter(), []
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", ResourceWarning)
        stores = [*(f"{folder}/soak.{kind}" for kind in ("sqlite", "duckdb", "jsonl")), new_database()]
        trials = asyncio.run(_run_trials(seed, streams, weather, stores, counts, wrong))
        tables = {store: read_tables(store) for store in {trial.store for trial in trials} - {None}}
    wrong += [f"warning: {warning.message}" for warning in warned]
    for trial in trials:
        try:
            judge(trial, weather, tables)
        except AssertionError as error:
            wrong.append(f"{trial}: {error}")
        counts.update(["streams", *(f"ended {result.status}" for result in trial.results[-1:])])
        counts["read again from a store"] += bool(trial.store)
        counts["cancelled or closed early"] += bool(trial.interruption and trial.errors[:1] != [None])
        counts["sinks failed"] += any(type(error).__name__ == "SinkError" for error in trial.errors)
    return counts, wrong


async def _run_trials(seed, streams, weather, stores, counts, wrong):
    asyncio.get_running_loop().set_exception_handler(lambda _, context: wrong.append(f"the loop logged {context}"))
    gc.collect()
    before, room = _resources(), asyncio.Semaphore(_AT_ONCE)

    async def run(trial):
        async with room:
            await trial.run()

    def faults(request):
        drawn = draw(request)
        if request.wants_replay and AnotherAnswer() in drawn:
            thread_id = request.path.split("/")[-2]
            asked = {answer.question for answer in server.answers if answer.thread_id == thread_id}
            # A new thread has no other answer, and a client that lacks our `start` has nothing to compare it with.
            if any(t.question in asked and not (t.earlier or t.stream.snapshot().message_id) for t in trials):
                return ()
        return drawn

    draw = RandomFaults(0.5, fatal=weather == "fatal", streak=4, stall=None if seed % 2 else 0.05)
    async with Server(seed=seed) as server:
        trials = [Trial(f"{seed}x{number}", server, stores) for number in range(streams)]
        await asyncio.gather(*(trial.prepare() for trial in trials))
        server.faults, server.pace = faults, 0.0005 * (seed % 4 == 0)
        server.finish_after = 0.5 if weather == "fatal" else None
        running, random = [asyncio.create_task(run(trial)) for trial in trials], Random(seed)
        async with asyncio.timeout(_LONGEST):
            while (await asyncio.wait(running, timeout=random.uniform(0.1, 1.5)))[1]:
                if weather == "restarts":
                    await server.__aexit__()
                    await asyncio.sleep(0.03)
                    await server.__aenter__()
                    counts["server restarts"] += 1
        await asyncio.gather(*running)
        await _until(lambda: not server.open_connections)
        if server.open_connections:
            wrong.append(f"leaked {server.open_connections} connections")
    counts["requests"] += len(server.requests)
    counts.update(f"fault {type(fault).__name__}" for request in server.requests for fault in request.faults)
    await asyncio.get_running_loop().shutdown_default_executor()
    await _until(lambda: _resources() <= before)
    wrong += [f"leaked {what}" for what in _resources() - before]
    gc.collect()
    return trials


async def _until(condition):
    deadline = time.monotonic() + 5
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(0.01)


def _resources():
    """Tasks, threads, sockets and files."""
    held = {*asyncio.all_tasks(), *threading.enumerate()}
    for descriptor in os.listdir("/proc/self/fd"):
        with contextlib.suppress(FileNotFoundError):  # the listing's own
            held.add(os.readlink(f"/proc/self/fd/{descriptor}"))
    return held
