"""A small slice of `make soak`."""

import pytest
from e2e.soak.rounds import WEATHERS, run_round
from support.postgres_server import postgres_server


@pytest.fixture(scope="module")
def new_database():
    with postgres_server() as make:
        yield make


@pytest.mark.parametrize("seed", [6, 4, 2], ids=WEATHERS)
def test_a_round(seed, new_database):
    counts, wrong = run_round(seed, 50, new_database)
    assert wrong == []
    assert counts["ended completed"] > 10
