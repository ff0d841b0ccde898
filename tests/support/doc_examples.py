"""The Python blocks of the README and the docs."""

import ast
import re

from support.paths import ROOT

RAY_PAGE = ROOT / "docs/ray.md"
_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def examples(page):
    """Compiled with the page's own line numbers, for tracebacks."""
    text = page.read_text()
    sources = ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in _BLOCK.finditer(text)]
    return [compile(source, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT) for source in sources]
