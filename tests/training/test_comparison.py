import json
from pathlib import Path

import pytest
from helpers import read_csv

from leafseg import compare
from leafseg.errors import UsageError

SMALL = "mixseg_t:widths=[8,8,16,16]"


def test_folds_score_each_photo_once_and_no_row_starts_from_leaf_weights(leaves):
    rows = compare(leaves, [SMALL, f"{SMALL}:lom=false"], out="out", folds=2, epochs=1, size=64)
    assert rows[0]["parameters"] > rows[1]["parameters"] and rows[0]["gflops"] > rows[1]["gflops"]
    assert all("nothing" in row["start"] and row["latency_ms"] > 0 for row in rows)
    splits = [json.loads(path.read_text()) for path in sorted(Path("out").rglob("split.json"))]
    assert splits[:2] == splits[2:]
    tested = [name for s in splits[:2] for name, photo in s.items() if photo["split"] == "test"]
    assert len(tested) == len(set(tested)) == 10
    folds = [float(row["miou"]) for row in read_csv("out/folds.csv")]
    assert float(read_csv("out/comparison.csv")[0]["miou"]) == pytest.approx(
        sum(folds[:2]) / 2, 1e-4
    )


def test_a_wrong_name_fails_before_any_training(leaves):
    with pytest.raises(UsageError, match="Did you mean unet"):
        compare(leaves, ["mixseg_t", "unte"], out="out")
    assert not list(Path("out").rglob("log.csv"))
