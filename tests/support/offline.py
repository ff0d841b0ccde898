"""Runs operators on items in memory."""

from itertools import pairwise

import reactivex

from ssepipe import operators as op


def collect(items, *operators):
    """What comes out, and the error that ended it."""
    seen, errors = [], []
    reactivex.from_iterable(items).pipe(*operators).subscribe(seen.append, errors.append)
    return seen, errors[0] if errors else None


def result_of(reads, dialect=None):
    resolve = [op.resolve_citations()] if dialect == "vera" else []
    stages = (op.frame(), op.decode(dialect), op.dedupe_by_cursor(), *resolve, op.assemble(check=False))
    (result,), error = collect([reads] if isinstance(reads, bytes) else reads, *stages)
    assert error is None
    return result


def cut(sequence, points):
    bounds = [0, *sorted(point % (len(sequence) + 1) for point in points), len(sequence)]
    return [sequence[start:end] for start, end in pairwise(bounds)]
