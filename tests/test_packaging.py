import configparser
import subprocess
import sys
from pathlib import Path

import ssepipe

ROOT = Path(__file__).parent.parent


def test_every_package_goes_into_the_wheel():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    found = set()
    for line in setup["options"]["package_dir"].strip().splitlines():
        package, folder = line.split(" = ")
        for module in (ROOT / folder).rglob("*.py"):
            found.add(".".join([package, *module.parent.relative_to(ROOT / folder).parts]))
    assert found == set(setup["options"]["packages"].split())


def test_every_public_name_exists():
    for package in (ssepipe, ssepipe.operators, ssepipe.sinks):
        assert [name for name in package.__all__ if not hasattr(package, name)] == []


def test_the_clients_load_no_extra():
    code = "import sys; from ssepipe import AiSdk, Novo, Vera; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"pandas", "polars", "pyarrow", "duckdb", "psycopg", "matplotlib", "IPython", "pytest"}
