"""The scripts under examples/, as a user runs them. ONNX without torch is tested with export."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, example, read_csv, save
from PIL import Image

from leafseg import Predictor, create_model


def test_fine_tune(leaves):
    example("fine_tune.py", leaves, "--minutes", 0.02)
    assert len(read_csv("results/results.csv")) == 10
    assert "my_crop" in Path("results/report.html").read_text("utf-8")


def test_own_loop():
    example("own_loop.py")
    assert Predictor("my_model").preprocessing.size == 224


def test_own_network(capsys):
    example("own_network.py")
    assert "[2, 3, 100, 150]" in capsys.readouterr().out


def test_register_model():
    assert example("register_model.py")["run"].metrics["iou"]["leaf"] > 0.6


@pytest.mark.filterwarnings("ignore:The weights of smp")
def test_from_smp():
    example("from_smp.py")
    assert create_model("local-dir:converted").classes.roles == ["background", "leaf", "lesion"]


@pytest.mark.filterwarnings("ignore:The weights of")
def test_the_atldsd_recipe_names_diseases_after_their_folders(leaves):
    for i in range(10):
        folder, value = [("Rust", 3), ("Gray spot", 5)][i % 2]
        mask = np.array(Image.open(leaves / f"masks/leaf_{i}.png"))
        mask[mask == 2] = value
        save(f"d/{folder}/label/{i}.png", mask)
        shutil.copy(leaves / f"images/leaf_{i}.jpg", save(f"d/{folder}/image/{i}.jpg", b""))
    example("train_atldsd.py", "d", "run", "--minutes", 0.02, "--model", "mixseg_n")
    model = create_model("local-dir:run")
    assert model.classes.names[2:] == ["Rust", "Gray spot"] and model.classes.ids("lesion") == [
        2,
        3,
    ]
    assert model.pretrained_cfg["license"] == "cc-by-nc-sa-4.0" and model.pretrained_cfg["metrics"]


def test_the_readmes_model_table_is_the_registrys():
    text = (ROOT / "README.md").read_text("utf-8")
    assert (
        "`mixseg_t` |" in text
        and example("update_docs.py", run=False)["with_model_table"](text) == text
    )
