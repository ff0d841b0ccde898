"""The soak: `python -m soak [--streams N] [--seed N]`, with tests/ on the path."""

import argparse
import sys
from collections import Counter

from e2e.soak.rounds import run_round
from support.postgres_server import postgres_server

ROUND = 250

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--streams", type=int, default=10_000)
parser.add_argument("--seed", type=int, default=0, help="of the first round")
options = parser.parse_args()
totals, faults = Counter(), 0
with postgres_server() as new_database:
    for seed, done in enumerate(range(0, options.streams, ROUND), options.seed):
        counts, wrong = run_round(seed, min(ROUND, options.streams - done), new_database)
        totals.update(counts)
        faults += len(wrong)
        print(f"round {seed}: {counts['streams']} streams, {len(wrong)} wrong", *wrong, sep="\n  ", flush=True)
for name, count in [*sorted(totals.items()), ("wrong", faults)]:
    print(f"{count:>8,}  {name}")
sys.exit(bool(faults))
