"""Settings and fixtures for all tests."""

import shutil

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")

_MARKER_BY_FIXTURE = {"new_postgres_database": "postgres", "node": "node", "nginx": "nginx", "jq": "jq"}


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    """Marks each test with the programs that its fixtures need, or that its kind of store does."""
    for item in items:
        for fixture in _MARKER_BY_FIXTURE.keys() & item.fixturenames:
            item.add_marker(_MARKER_BY_FIXTURE[fixture])
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if any(isinstance(value, str) and value == "postgres" for value in parameters):
            item.add_marker("postgres")


def _program(name):
    path = shutil.which(name)
    assert path, f"{name} is not installed: `make test-{name}` installs it"
    return path


@pytest.fixture(scope="session")
def node():
    """The path of Node.js."""
    return _program("node")


@pytest.fixture(scope="session")
def jq():
    """The path of jq."""
    return _program("jq")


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
