"""The manual's examples run. A page's blocks share their variables."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]}
CODE = {name: "".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)) for name, page in PAGES.items()}


@pytest.mark.parametrize(
    "page",
    [pytest.param(name, marks=[pytest.mark.peers] * ("import torch" in code)) for name, code in CODE.items() if code],
)
def test_examples_run(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    exec(compile(CODE[page], page, "exec"), {"__name__": "example"})


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        target = PAGES[page].parent / (name or page)
        assert target.exists()
        if anchor:
            assert anchor in (title.lower().replace(" ", "-") for title in re.findall("#+ (.*)", target.read_text()))
