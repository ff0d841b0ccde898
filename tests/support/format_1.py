"""Stores that release 0.1.0 wrote."""

import gzip
from pathlib import Path

from support.paths import ROOT
from support.store_readers import execute

FORMAT_1 = ROOT / "tests" / "sinks" / "stores" / "format_1"


def unpack(kind, target):
    """`target` is an empty database, or a path whose name starts with `store0`."""
    for packed in FORMAT_1.glob(f"store0*.{kind}*.gz"):
        content = gzip.decompress(packed.read_bytes())
        if kind == "postgres":
            execute(target, content.decode())
        else:
            Path(target).with_name(packed.stem).write_bytes(content)
