"""The manual's examples run. A page's blocks share their variables."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
CODE = {name: "".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)) for name, page in PAGES.items()}


@pytest.mark.parametrize("page", [name for name, code in CODE.items() if code])
def test_examples_run(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    exec(compile(CODE[page], page, "exec"), {"__name__": "example"})
