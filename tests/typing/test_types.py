"""Strict mypy and pyright on api.py and on the examples of the README and the docs, as a user would run them."""

import inspect
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import reactivex
from support.paths import ROOT

import ssepipe

_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def as_module(text):
    """A page's examples as the body of one function, with the page's own line numbers."""
    lines = ["async def main() -> None:", *[""] * text.count("\n")]
    for block in _BLOCK.finditer(text):
        first = text.count("\n", 0, block.start(1))
        for number, line in enumerate(block[1].splitlines(), first):
            lines[number] = "    " + line
    return "\n".join(lines)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Checkers cannot follow an editable install, so the package is laid out as a wheel has it."""
    root = tmp_path_factory.mktemp("typing")
    for folder, place in [("pipeline", ""), ("operators", "operators"), ("sinks", "sinks")]:
        shutil.copytree(ROOT / folder, root / "lib/ssepipe" / place, ignore=shutil.ignore_patterns("__pycache__"))
    (root / "user").mkdir()
    shutil.copy(Path(__file__).with_name("api.py"), root / "user")
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        if _BLOCK.search(text := page.read_text()):
            (root / "user" / (re.sub(r"\W", "_", str(page.relative_to(ROOT))) + ".py")).write_text(as_module(text))
    return root


def check(project, *command):
    done = subprocess.run([sys.executable, "-m", *command], cwd=project, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_mypy(project):
    (project / "mypy.ini").write_text(
        "[mypy]\nstrict = true\nmypy_path = lib\nfollow_imports = silent\nignore_missing_imports = true\n"
    )
    check(project, "mypy", "user")


@pytest.mark.slow
@pytest.mark.node
@pytest.mark.timeout(600)
def test_pyright(project):
    settings = {"include": ["user"], "extraPaths": ["lib"], "reportUnnecessaryTypeIgnoreComment": True}
    settings["exclude"] = ["user/docs_ray_md.py"]  # Ray is not among the test requirements
    (project / "pyrightconfig.json").write_text(json.dumps(settings))
    check(project, "pyright", "--pythonpath", sys.executable)


def test_the_stub_has_rxs_parameters():
    stub = {}
    exec((ROOT / "pipeline/stream/signatures.pyi").read_text().replace("@overload", ""), stub)
    methods = {name: method for name, method in vars(stub["TypedPipe"]).items() if inspect.isfunction(method)}
    assert "map" in methods
    for name, method in methods.items():
        named = {p.name for p in inspect.signature(method).parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD}
        assert named <= set(inspect.signature(getattr(reactivex.Observable, name)).parameters), name
        assert name == "pipe" or ".pipe(" in inspect.getsource(getattr(ssepipe.Pipe, name)), "it would not be a Pipe"
