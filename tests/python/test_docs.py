"""Runs the Python examples of the manual. Those of one page share their names."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    names = {}
    for example in EXAMPLE.findall(text):
        exec(compile(example, str(page), "exec"), names)
    for target in re.findall(r"\]\((?!https?:)([\w./-]+)[^)]*\)", EXAMPLE.sub("", text)):
        assert (page.parent / target).exists(), target
