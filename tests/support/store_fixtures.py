import itertools

import pytest
from support.store_readers import KINDS

import ssepipe


# Opening a DuckDB file takes longer than most of these tests do.
@pytest.fixture(params=[pytest.param(kind, marks=pytest.mark.slow) if kind == "duckdb" else kind for kind in KINDS])
def kind(request):
    return request.param


@pytest.fixture
def new_target(request, tmp_path):
    numbers = itertools.count()

    def make(kind):
        if kind == "postgres":
            return request.getfixturevalue("new_postgres_database")()
        return str(tmp_path / f"store{next(numbers)}.{kind}")

    return make


@pytest.fixture
def target(new_target, kind):
    """The path or URL of each kind of store in turn."""
    return new_target(kind)


@pytest.fixture
def novo(sse_server):
    return ssepipe.Novo(retry=ssepipe.Retry(attempts=2, max_delay=0))


@pytest.fixture
def vera(sse_server):
    return ssepipe.Vera(retry=ssepipe.Retry(attempts=2, max_delay=0))
