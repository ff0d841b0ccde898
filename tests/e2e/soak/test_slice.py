"""A small slice of `make soak`."""

import pytest
from e2e.soak.rounds import WEATHERS, run_round


@pytest.mark.parametrize("seed", [6, 4, 2], ids=WEATHERS)
def test_a_round(seed, new_postgres_database):
    counts, wrong = run_round(seed, 50, new_postgres_database)
    assert wrong == []
    assert counts["ended completed"] > 10
