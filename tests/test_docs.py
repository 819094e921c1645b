import re

import pytest
from helpers import ROOT

from leafseg.models import registry

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCKS = [
    pytest.param(code, id=f"{page.stem}-{i}")
    for page in PAGES
    for i, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S))
]


@pytest.mark.parametrize("code", BLOCKS)
def test_the_code_runs(code, monkeypatch):
    monkeypatch.setattr(registry, "_ENTRIES", dict(registry._ENTRIES))
    exec(code, names := {"__name__": "docs"})
    assert len(names) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_scripts_exist(page):
    text = page.read_text("utf-8")
    paths = [page.parent / link for link in re.findall(r"\]\(([\w./-]+)[#)]", text)]
    paths += [ROOT / script for script in re.findall(r"examples/[\w/]+\.\w+", text)]
    assert [path for path in paths if not path.exists()] == []
