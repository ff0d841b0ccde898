"""Runs every Python block of the README and the docs against the sample server, except those that need Ray."""

import inspect
import re

import pytest
from support.doc_examples import RAY_PAGE, ROOT, examples

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
RUN_HERE = [page for page in PAGES if page != RAY_PAGE and "```python" in page.read_text()]


@pytest.mark.parametrize("page", RUN_HERE, ids=lambda page: page.name)
async def test_examples_run(page, sse_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for example in examples(page):
        outcome = eval(example, namespace)
        if inspect.iscoroutine(outcome):
            await outcome


def test_no_example_escapes_under_another_name():
    assert [page.name for page in PAGES if re.search(r"```(?!python\n)py", page.read_text())] == []


def test_the_readme_links_to_files_that_exist():
    """MkDocs checks the links of the other pages."""
    links = re.findall(r"\]\((?!https?:)([^)#]+)", (ROOT / "README.md").read_text())
    assert links
    assert [link for link in links if not (ROOT / link).exists()] == []
