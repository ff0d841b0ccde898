"""Runs every race on a fresh seed and prints the table of docs/performance.md. `--chart FILE` also draws it."""

import argparse
import asyncio
import json
import random
import subprocess
import tempfile
import time
from pathlib import Path

from contenders import OURS
from race import peers, race
from workloads import STYLES, novo_run

import ssepipe

HERE = Path(__file__).parent
ROWS = [
    ("replay", "result", "100,000 frames to a Result"),
    ("replay", "iterated", "the same with async for"),
    ("replay", "piped", "the same as a hand-composed pipe"),
    ("cited", "result", "a long cited answer"),
    ("cited", "iterated", "the same answer with async for"),
    ("large", "result", "a 7 MB frame"),
    ("live", "result", "500 live streams to their Results"),
    ("live", "iterated", "the same streams with async for"),
    ("openai", "result", "an OpenAI answer, against its SDK"),
    ("openai", "iterated", "the same OpenAI answer with async for"),
    ("anthropic", "result", "an Anthropic answer, against its SDK"),
    ("anthropic", "iterated", "the same Anthropic answer with async for"),
]


def against_the_sdk(seed):
    """Seconds for the AI SDK, and for ssepipe, to make a UIMessage of 20,000 frames."""
    frames, text = novo_run(20_000, seed)
    with tempfile.TemporaryDirectory() as folder:
        capture = Path(folder, "run.sse")
        capture.write_bytes(b"".join(frames))
        command = ["node", "--input-type=module", "-", capture]  # from stdin, so that it finds the tests' packages
        script = (HERE / "ai-sdk.mjs").read_bytes()
        theirs = json.loads(subprocess.check_output(command, input=script, cwd=HERE.parent / "tests/e2e/peers"))
        for _ in range(2):  # like theirs, after one warm-up
            started = time.perf_counter()
            message = asyncio.run(ssepipe.replay(capture, "novo").result()).message.to_dict()
            ours = time.perf_counter() - started
    assert "".join(part["text"] for part in message["parts"] if part["type"] == "text") == text
    assert theirs["textLength"] == len(text.encode("utf-16-le")) // 2
    return theirs["seconds"], ours


def draw(ratios, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(list(ratios), list(ratios.values()), color="#2f6fb3"), fmt="%.1fx", padding=3)
    axes.axvline(1, color="#444", linewidth=1, linestyle="--")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("CPU time of the fastest SSE library or the SDK, over ssepipe's")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(100, 10**6))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chart", type=Path)
    args = parser.parse_args()
    print(f"Seed {args.seed}\n\n| Work | Fastest library, µs a frame | ssepipe | Ratio |\n|---|---|---|---|")
    races, ratios = {}, {}
    for workload, ours, label in ROWS:
        if workload not in races:
            wanted = [contender for name, contender, _ in ROWS if name == workload]
            races[workload] = race(workload, args.seed, rounds=args.rounds, only=[*peers(workload), *wanted])
        micros, ratios[label] = races[workload]["us_per_frame"], races[workload]["ratios"][ours]
        fastest = min(peers(workload), key=micros.get)
        print(f"| {label} | {micros[fastest]:,} ({fastest}) | {micros[ours]:,} | {ratios[label]:.1f}x |")
    theirs, ours = against_the_sdk(args.seed)
    print(f"\n20,000 frames to a UIMessage: npm ai {theirs:.2f} s, ssepipe {ours:.3f} s, {theirs / ours:.0f}x\n")
    for style in STYLES:
        print(style, race("replay", args.seed, style, rounds=3, only=["launchdarkly", *OURS])["ratios"])
    if args.chart:
        draw(ratios, args.chart)
