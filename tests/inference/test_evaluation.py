import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY, read_csv, save
from PIL import Image

from leafseg import LeafsegError, Predictor, create_model, evaluate, open_dataset
from leafseg.errors import UsageError


def test_scores_are_at_the_photos_own_resolution(leaves):
    predictor, data = Predictor("mixseg_t", size=192), open_dataset(leaves)
    scores = evaluate(predictor, leaves, out="out")
    truth = np.stack([data.mask(i) for i in range(10)]) == 2
    found = np.stack([predictor(record.sample.path).mask for record in data.records]) == 2
    assert scores.confusion.sum() == 10 * 96 * 128
    assert scores.iou["lesion"] == pytest.approx((truth & found).sum() / (truth | found).sum())
    assert len(read_csv("out/photos.csv")) == scores.severity.photos == 10
    assert all(Image.open(Path("out", n)) for n in ("confusion.png", "severity.png", "worst.jpg"))


def test_the_order_of_the_classes_does_not_matter(leaves):
    shutil.copytree(leaves, "d")
    save(
        "d/classes.yaml", "rust: {value: 2, role: lesion}\nbackground: {value: 0}\nleaf: {value: 1}"
    )
    predictor = Predictor("mixseg_t", size=128)
    assert evaluate(predictor, "d").iou["rust"] == evaluate(predictor, leaves).iou["lesion"]


def test_unnamed_outputs_are_refused(leaves):
    with pytest.raises(UsageError, match="position"):
        evaluate(create_model("mixseg_t", **TINY), leaves)


def test_it_scores_with_the_settings_that_predict_takes(leaves):
    flipped = evaluate("mixseg_n", leaves, size=96, flips=True)
    assert flipped.iou == evaluate(Predictor("mixseg_n", size=96, flips=True), leaves).iou
    assert flipped.iou != evaluate("mixseg_n", leaves, size=96).iou
    with pytest.raises(LeafsegError, match="Give flips to Predictor"):
        evaluate(Predictor("mixseg_n"), leaves, flips=True)
