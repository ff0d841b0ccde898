"""CPU time through each interface that users call, for a small and a large capture of each dialect."""

import asyncio
import io
import itertools
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rich.console import Console
from workloads import novo_run, vera_answer

import ssepipe

INPUTS = {
    "run, small": lambda: novo_run(200, 77),
    "run, large": lambda: novo_run(50_000, 78, output_words=20),
    "cited, small": lambda: vera_answer(10, 79),
    "cited, large": lambda: vera_answer(2500, 80),
}
_numbers = itertools.count()


def awaited(call):
    async def run(path):
        await call(ssepipe.replay(path), path)

    return lambda path: asyncio.run(run(path))


async def iterate(stream, _):
    async for _ in stream:
        pass


def into(suffix):
    return awaited(lambda stream, path: stream.into(path.with_name(f"{next(_numbers)}{suffix}")))


def export(method, *arguments):
    return lambda path: getattr(ssepipe.wait(ssepipe.replay(path).result()), method)(*arguments)


def command(*options):
    def run(path):
        subprocess.run([sys.executable, "-m", "ssepipe", "replay", path, *options], check=True, capture_output=True)

    return run


def terminal():
    return ssepipe.sinks.Terminal(Console(file=io.StringIO(), force_terminal=True, width=100, height=40))


INTERFACES = {
    "result()": awaited(lambda stream, _: stream.result()),
    "wait(result())": lambda path: ssepipe.wait(ssepipe.replay(path).result()),
    "async for": awaited(iterate),
    "for": lambda path: sum(1 for _ in ssepipe.replay(path)),
    "into(function)": awaited(lambda stream, _: stream.into(id)),
    **{f"into({suffix})": into(suffix) for suffix in (".sse", ".sqlite", ".jsonl", ".duckdb", ".parquet", ".csv")},
    "to_pandas(chunks)": awaited(lambda stream, _: stream.to_pandas("chunks")),
    "to_polars(citations)": export("to_polars", "citations"),
    "to_markdown()": export("to_markdown"),
    "to_html()": export("to_html"),
    "terminal view": awaited(lambda stream, _: stream.into(terminal())),
    "ssepipe replay": command(),
    "ssepipe replay --json": command("--json"),
    "ssepipe replay --chunks": command("--chunks"),
}


def milliseconds(run, path):
    def used():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    started = used()
    run(path)
    return (used() - started) * 1e3


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        paths, heads = [], []
        for name, make in INPUTS.items():
            frames, _ = make()
            paths.append(Path(folder, f"{name}.sse"))
            paths[-1].write_bytes(b"".join(frames))
            heads.append(f"{name} ({len(frames):,} frames)")
        print("| CPU ms |", " | ".join(heads), "|\n" + "|---" * 5 + "|")
        for name, run in INTERFACES.items():
            best = [min(milliseconds(run, path) for _ in range(3)) for path in paths]
            print(f"| {name} |", " | ".join(f"{ms:,.0f}" if ms >= 10 else f"{ms:.1f}" for ms in best), "|")
