"""A PostgreSQL server of our own, on 127.0.0.1, for the tests and benchmarks."""

import glob
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg


@contextmanager
def postgres_server(*, durable=False):
    """Yields a function that makes an empty database and returns its URL. It also has `stop` and `start`."""
    found = shutil.which("pg_ctl") or max(glob.glob("/usr/lib/postgresql/*/bin/pg_ctl"), default=None)
    assert found, "PostgreSQL is not installed: on Debian, install the package postgresql"
    # PostgreSQL refuses to run as root.
    account = {"user": "postgres", "group": "postgres", "extra_groups": []} if os.geteuid() == 0 else {}

    with tempfile.TemporaryDirectory(prefix="ssepipe-postgres-") as folder:

        def run(program, *arguments):
            done = subprocess.run(
                [Path(found).with_name(program), "-D", "data", *arguments], cwd=folder, capture_output=True, **account
            )
            assert done.returncode == 0, done.stderr.decode()

        password, port = secrets.token_hex(12), free_port()
        Path(folder, "password").write_text(password)
        if account:
            for path in (folder, Path(folder, "password")):
                shutil.chown(path, "postgres")
        run("initdb", "-U", "tester", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "--no-locale", "-N")
        settings = f"-h 127.0.0.1 -p {port} -k '' -c fsync={'on' if durable else 'off'}"
        server = f"postgresql://tester:{password}@127.0.0.1:{port}"

        def new_database():
            name = f"test_{uuid.uuid4().hex}"
            with psycopg.connect(f"{server}/postgres", autocommit=True) as db:
                db.execute(f"CREATE DATABASE {name}")
            return f"{server}/{name}"

        new_database.start = lambda: run("pg_ctl", "start", "--wait", "-l", "log", "-o", settings)
        new_database.stop = lambda: run("pg_ctl", "stop", "--wait", "-m", "fast")
        new_database.start()
        try:
            yield new_database
        finally:
            run("pg_ctl", "stop", "--wait", "-m", "immediate")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
