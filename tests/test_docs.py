import json
import re
import shlex
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from helpers import ROOT, photo, python, save
from helpers import blocks as leaf_mask
from torch import nn

import leafseg
from leafseg import create_model, register_model, save_model
from leafseg.cli import main
from leafseg.data.formats.base import FORMATS
from leafseg.models import registry

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def _own_registries():
    with patch.dict(registry._ENTRIES), patch.dict(FORMATS):
        register_model(lambda num_classes=3: nn.Conv2d(3, num_classes, 3, 1, 1), name="one_layer")
        yield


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
def test_the_code_runs(code):
    shutil.copy(ROOT / "docs/result.jpg", "leaf.jpg")
    exec(code, names := {"__name__": "docs"})
    assert len(names) > 2


@pytest.mark.parametrize("page", [*filter(commands, PAGES)], ids=lambda page: page.name)
def test_the_commands_run_in_their_order(page, leaves, hub, capsys):
    shutil.copytree(leaves, "my_export")
    shutil.copytree(leaves / "images", "photos")
    if "runs/my_crop" in commands(page)[0]:  # the page takes a run for granted
        save_model(
            create_model("one_layer", classes=["background", "leaf", "lesion"]), "runs/my_crop"
        )
    for line in commands(page):
        line = re.sub(r"--minutes \d+", "--epochs 1 --size 64", line).replace("REVISION", "main")
        offline = ["--start-from", "none"] * ("unet" in line)
        with pytest.raises(SystemExit) as stopped:
            main(shlex.split(line, comments=True)[1:] + offline)
        assert stopped.value.code == 0, (line, capsys.readouterr())


def test_a_model_and_a_format_each_take_one_new_file():
    shutil.copytree(ROOT / "leafseg", "leafseg")
    for code in blocks(ROOT / "docs/architecture.md", "python"):
        save(code.split()[1], code)  # it starts with its path, in a comment
    for i in range(5):
        save(f"d/{i}.jpg", photo(i))
        np.save(f"d/{i}.npy", leaf_mask())
    options = "--model plainnet --start-from none --epochs 1 --out run"
    python("-m", "leafseg", "train", "d", *options.split())
    config = json.loads(Path("run/config.json").read_bytes())
    assert config["architecture"] == "plainnet" and config["classes"][2]["role"] == "lesion"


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
