import contextlib
import os
import ssl

import pytest
import trustme
from support.raw_server import RawServer


@pytest.fixture(autouse=True)
def no_proxy_settings(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def authority():
    return trustme.CA()


@pytest.fixture(scope="session")
def trust(authority):
    """A client's context that trusts the private authority."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(context)
    return context


@pytest.fixture
def serve(authority):
    """Starts a `RawServer`, with a certificate for `name` if `tls` is set."""

    def start(reply, tls=False, name="127.0.0.1", **certificate):
        context = None
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert(name, **certificate).configure_cert(context)
        return servers.enter_context(RawServer(reply, context))

    with contextlib.ExitStack() as servers:
        yield start
