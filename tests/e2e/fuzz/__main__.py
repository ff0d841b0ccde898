"""Fuzzes each target with atheris: `python -m fuzz [--seconds N] [TARGET ...]`, with tests/ on the path."""

import argparse
import re
import shutil
import subprocess
import sys
import traceback
from functools import partial
from pathlib import Path
from random import Random

import atheris
from support.paths import ROOT

_instrumented = partial(atheris.instrument_imports, include=["ssepipe"], exclude=["ssepipe.testing"])
with _instrumented():
    from e2e.fuzz.mutation import MARKUP, Mutator
    from e2e.fuzz.samples import MODELS, samples
    from e2e.fuzz.targets import TARGETS

_WORDS = ["data:", "id:", "event:", "retry:", "\r\n", "\n\n", "\ufeff", "[DONE]", "HTTP/1.1 ", *MARKUP]


def fuzz(name, folder, seconds):
    """Never returns. It goes on after a find, and saves the shortest input for each place that raised."""
    target, seeds, holds_json = TARGETS[name]
    kinds = [name] if name in MODELS else ["ai-sdk", "vera", "novo", "novo-worker"]
    mutator = Mutator([script for kind in kinds for script in samples()[kind]])
    (corpus := folder / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    words = (word.encode("utf-8", "surrogatepass") for word in _WORDS if len(word) < 64)
    (folder / "words").write_text("".join('"\\x' + word.hex(" ").replace(" ", "\\x") + '"\n' for word in words))

    def try_input(data):
        try:
            target(data)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            place = [frame for frame in frames if frame.filename.startswith(str(ROOT))][-1]
            path = folder / "finds" / f"{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}"
            if not path.exists() or len(data) < path.stat().st_size:
                path.write_bytes(data)

    def mutate(data, longest, seed):
        random = Random(seed)
        changed = mutator(data, random) if holds_json and random.random() < 0.85 else data
        return changed if changed != data and len(changed) <= longest else atheris.Mutate(data, longest)

    flags = [f"-max_total_time={seconds}", f"-dict={folder}/words", f"-artifact_prefix={folder}/finds/"]
    flags += [f"-max_len={8192 if holds_json else 1024}", "-timeout=20", "-print_final_stats=1"]
    atheris.Setup([sys.argv[0], *flags, str(corpus)], try_input, custom_mutator=mutate)
    atheris.Fuzz()


def run_apart(name, folder, seconds):
    """Whether the target came through without a find."""
    shutil.rmtree(folder / "finds", ignore_errors=True)
    (folder / "finds").mkdir(parents=True)
    command = [sys.executable, "-m", "e2e.fuzz", "--here", f"--seconds={seconds}", f"--folder={folder.parent}", name]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    inputs = re.search(r"number_of_executed_units: (\d+)", done.stderr)
    finds = sorted((folder / "finds").iterdir())
    print(f"{name}: {int(inputs[1]) if inputs else 0:,} inputs, {len(finds)} finds", *finds, sep="\n  ", flush=True)
    if done.returncode:
        print(done.stderr[-2000:])
    return not (finds or done.returncode)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("targets", nargs="*", default=list(TARGETS), help=", ".join(TARGETS))
parser.add_argument("--seconds", type=int, default=60, help="for each target")
parser.add_argument("--folder", type=Path, default=Path("build/fuzz"), help="for the corpus and the finds")
parser.add_argument("--here", action="store_true", help="fuzz one target in this process, with libFuzzer's output")
parser.add_argument("--again", type=Path, help="give this file to one target, and show what it raises")
options = parser.parse_args()
first = options.targets[0]
if options.again:
    TARGETS[first][0](options.again.read_bytes())
elif options.here:
    (options.folder / first / "finds").mkdir(parents=True, exist_ok=True)
    with _instrumented():  # much is imported on first use
        fuzz(first, options.folder / first, options.seconds)
else:
    passed = [run_apart(name, options.folder / name, options.seconds) for name in options.targets]
    sys.exit(not all(passed))
