"""Settings and fixtures for all tests."""

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def new_postgres_database():
    """Each test process starts a server of its own, when it first needs one."""
    from support.postgres_server import postgres_server

    with postgres_server() as new_database:
        yield new_database


@pytest.fixture
def postgres_url(new_postgres_database):
    """The URL of an empty database."""
    return new_postgres_database()
