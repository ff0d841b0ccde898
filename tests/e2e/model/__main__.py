"""Reads many model servers: `python -m e2e.model [--seeds N]`, with tests/ on the path."""

import argparse
import asyncio
import sys
from collections import Counter

from e2e.model.readers import PAIRS, trial

AT_ONCE = 50


async def main(options):
    counts = Counter()
    seeds = range(options.first, options.first + options.seeds)
    for protocol, reader in PAIRS:
        if options.protocol not in (None, protocol) or options.reader not in (None, reader):
            continue
        for at in range(0, len(seeds), AT_ONCE):
            trials = (trial(protocol, reader, seed) for seed in seeds[at : at + AT_ONCE])
            for server, wrong in await asyncio.gather(*trials):
                counts.update(servers=1, responses=len(server.sent), wrong=bool(wrong))
                if wrong:
                    print(wrong, flush=True)
                if options.show:
                    print(*(f"{(r.head() + r.body).decode(errors='replace')}<{r.cut=}>" for r in server.sent), sep="\n")
    print(dict(counts))
    return bool(counts["wrong"])


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("protocol", nargs="?")
parser.add_argument("reader", nargs="?")
parser.add_argument("--first", type=int, default=0, help="the first seed")
parser.add_argument("--seeds", type=int, default=500, help="for each protocol and reader")
parser.add_argument("--show", action="store_true", help="print what each server sent")
sys.exit(asyncio.run(main(parser.parse_args())))
