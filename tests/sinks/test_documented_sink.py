"""The sink that the docs show passes the contract tests that they show."""

import re

from support.paths import ROOT

PAGE = (ROOT / "docs/sinks/index.md").read_text()
SHOWN = {"__name__": __name__}
for block in re.findall(r"^```python\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL):
    if "\nclass " in block:
        exec(block.partition("\nasync with")[0], SHOWN)

TestFolder = SHOWN["TestFolder"]
