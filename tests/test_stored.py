"""What users stored with a release opens in every later one. tests/stored/ is never rewritten.

Each release's folder has rendered photos with a classes.yaml, and a run on them that was stopped
half way, and so is a checkpoint too.
"""

import shutil
from pathlib import Path
from unittest.mock import patch

import pytest
from helpers import ROOT, read_csv
from torch import nn

from leafseg import Classes, Predictor, evaluate, register_model, train
from leafseg.models import registry


def stored_net(num_classes=3):
    return nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, num_classes, 1))


@pytest.fixture(autouse=True, params=sorted(ROOT.glob("tests/stored/*")), ids=lambda p: p.name)
def _stored(request):
    shutil.copytree(request.param, Path.cwd(), dirs_exist_ok=True)
    with patch.dict(registry._ENTRIES):
        register_model(stored_net)
        yield


def test_the_classes_keep_their_names_roles_and_values():
    classes = Classes.of("data/classes.yaml")
    assert classes.names == ["paper", "blade", "rost"] and classes.ignored == ("255",)
    assert classes.roles == ["background", "leaf", "lesion"]
    assert [entry.values for entry in classes] == [("0",), ("1", "#00b000"), ("2", "3")]


def test_the_checkpoint_opens_and_knows_its_training_photos():
    assert Predictor("run").classes == Classes.of("data/classes.yaml")
    scores = evaluate("run", "data")
    assert len(scores.photos) == 1 and scores.iou["blade"] > 0.7


def test_the_run_resumes():
    before = read_csv("run/log.csv")
    run = train("data", out="run", resume=True, device="cpu")
    after = read_csv("run/log.csv")
    assert after[: len(before)] == before and after[-1]["step"] == "60"
    assert run.metrics["iou"]["blade"] > 0.7
