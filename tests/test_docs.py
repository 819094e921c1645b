import re
import shlex
import shutil
from pathlib import Path

import pytest
from helpers import ROOT

import leafseg
from leafseg.cli import main
from leafseg.models import registry

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
#: Run by other tests: these take long, or need a Hub. Here they are only parsed.
ONLY_PARSED = re.compile(r"leafseg (push|compare|export)|hf-hub:")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


def commands(page):
    return re.findall(r"^leafseg .*", "".join(blocks(page, "sh")), re.M)


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(code, id=f"{page.stem}-{i}")
        for page in PAGES
        for i, code in enumerate(blocks(page, "python"))
    ],
)
def test_the_code_runs(code, monkeypatch):
    monkeypatch.setattr(registry, "_ENTRIES", dict(registry._ENTRIES))
    shutil.copy(ROOT / "docs/result.jpg", "leaf.jpg")
    exec(code, names := {"__name__": "docs"})
    assert len(names) > 2


@pytest.mark.parametrize("page", [*filter(commands, PAGES)], ids=lambda page: page.name)
def test_the_commands_run_in_their_order(page, leaves, capsys):
    shutil.copytree(leaves, "my_export")
    shutil.copytree(leaves / "images", "photos")
    for line in commands(page):
        args = shlex.split(re.sub(r"--minutes \d+", "--epochs 1 --size 64", line), comments=True)
        with pytest.raises(SystemExit) as stopped:
            main(args[1:] + ["--help"] * bool(ONLY_PARSED.search(line)))
        assert stopped.value.code == 0, (line, capsys.readouterr())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_scripts_exist(page):
    text = page.read_text("utf-8")
    for link, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text):
        target = page.parent / link if link else page
        assert target.exists(), link
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if anchor else []
        assert not anchor or anchor in [h.lower().replace(" ", "-") for h in headings], anchor
    scripts = re.findall(r"examples/[\w/]+\.\w+", text)
    assert [script for script in scripts if not (ROOT / script).exists()] == []


def test_the_api_page_names_all_that_is_public():
    text = Path(ROOT, "docs/api.md").read_text("utf-8")
    assert [name for name in leafseg.__all__ if not re.search(rf"`{name}\b", text)] == []
