import ast
import configparser
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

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


def imported_packages():
    for folder in ("pipeline", "operators", "sinks"):
        for module in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(module.read_bytes())):
                if isinstance(node, ast.Import):
                    yield from (alias.name.partition(".")[0] for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    yield node.module.partition(".")[0]


def test_every_imported_package_is_declared():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    lists = [setup["options"]["install_requires"], *setup["options.extras_require"].values()]
    declared = {canonicalize_name(Requirement(line).name) for lines in lists for line in lines.strip().splitlines()}
    providers = packages_distributions()
    imported = set(imported_packages()) - sys.stdlib_module_names
    assert "aiohttp" in imported
    assert [name for name in imported if declared.isdisjoint(map(canonicalize_name, providers.get(name, [name])))] == []


def test_every_public_name_exists():
    for package in (ssepipe, ssepipe.operators, ssepipe.sinks):
        assert [name for name in package.__all__ if not hasattr(package, name)] == []


def test_the_clients_load_no_extra():
    code = "import sys; from ssepipe import AiSdk, Novo, Vera; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"pandas", "polars", "pyarrow", "duckdb", "psycopg", "matplotlib", "IPython", "pytest"}
