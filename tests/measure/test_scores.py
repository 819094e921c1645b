import math

import numpy as np
import pytest
from helpers import blocks
from sklearn import metrics

from leafseg import Classes
from leafseg.errors import DataError
from leafseg.measure import Tally, agreement, severity, why_no_severity
from leafseg.measure.matching import match_classes

PLAIN = Classes.of(["background", "leaf", "lesion"])


@pytest.mark.parametrize("seed", range(5))
def test_figures_match_scikit_learn(seed):
    rng, tally = np.random.default_rng(seed), Tally(PLAIN)
    truths = rng.choice(np.uint8([0, 1, 2, 255]), (4, 20, 30), p=[0.6, 0.25, 0.05, 0.1])
    guesses = np.where(
        rng.random(truths.shape) < 0.7, truths % 255, rng.integers(0, 3, truths.shape)
    )
    for i, pair in enumerate(zip(truths, guesses, strict=True)):
        tally.add(str(i), *pair)
    scores, both = tally.scores(), (truths[truths != 255], guesses[truths != 255])
    for ours, theirs in [
        (scores.iou, metrics.jaccard_score(*both, average=None)),
        (scores.dice, metrics.f1_score(*both, average=None)),
        (scores.precision, metrics.precision_score(*both, average=None)),
        (scores.recall, metrics.recall_score(*both, average=None)),
        (scores.f_score(2), metrics.fbeta_score(*both, beta=2, average=None)),
    ]:
        assert list(ours.values()) == pytest.approx(theirs)
    assert (scores.confusion == metrics.confusion_matrix(*both)).all()
    assert scores.miou == pytest.approx(metrics.jaccard_score(*both, average="macro"))
    assert scores.micro_iou == pytest.approx(metrics.jaccard_score(*both, average="micro"))
    assert scores.mpa == pytest.approx(metrics.balanced_accuracy_score(*both))
    assert scores.pa == pytest.approx(metrics.accuracy_score(*both))
    each = [
        metrics.jaccard_score(t[t != 255], g[t != 255], average="macro")
        for t, g in zip(truths, guesses, strict=True)
    ]
    assert scores.per_image_miou == pytest.approx(np.mean(each))
    assert scores.worst(1)[0].name == str(np.argmin(each))


def test_missing_every_lesion_shows_and_an_absent_class_is_nan():
    tally = Tally(Classes.of(["background", "leaf", "lesion", "stem"]))
    tally.add("a", blocks(), blocks().clip(0, 1))
    scores = tally.scores()
    assert scores.iou["lesion"] == 0 and math.isnan(scores.iou["stem"])
    assert scores.miou == pytest.approx((1 + 11 / 12) / 3)
    assert scores.to_dict()["iou"]["stem"] is None


def test_concordance():
    fit = agreement([1, 2, 3, 4], [3, 4, 5, 6])  # variances and covariance of 1.25, shifted by 2
    assert (fit.ccc, fit.pearson_r, fit.bias_factor) == pytest.approx((2.5 / 6.5, 1, 2.5 / 6.5))
    assert fit.mean_error == fit.mean_absolute_error == 2
    assert math.isnan(agreement([1], [1]).ccc) and agreement([], []).photos == 0


def test_severity_is_empty_and_never_zero_where_it_is_undefined():
    areas = np.bincount(blocks().ravel())
    assert severity(areas, PLAIN) == pytest.approx(100 / 12)
    assert severity([9, 0, 0], PLAIN) is None
    for names in (["background", "leaf", "rust"], ["background", "lesion"]):
        assert severity(areas, Classes.of(names)) is None and why_no_severity(Classes.of(names))


@pytest.mark.parametrize(
    ("data", "names", "from_model", "from_data"),
    [
        (["Lesion", "background", "leaf"], "Lesion background leaf", [1, 2, 0], [0, 1, 2]),
        ({"leaf": None, "rust": "lesion"}, "leaf rust background", [2, 0, 1], [0, 1]),
        ({"background": None, "rust": "lesion"}, "background rust", [0, 0, 1], [0, 1]),
        (
            {"background": None, "rust": "lesion", "scab": "lesion", "leaf": None},
            "background lesion leaf",
            [0, 2, 1],
            [0, 1, 1, 2],
        ),
    ],
)
def test_classes_match_by_name_or_role(data, names, from_model, from_data):
    matching = match_classes(PLAIN, Classes.of(data))
    assert matching.classes.names == names.split()
    assert matching.from_model[:3].tolist() == from_model
    assert matching.from_data[: len(data)].tolist() == from_data


def test_classes_never_match_by_position():
    with pytest.raises(DataError, match="neither a namesake nor a role"):
        match_classes(PLAIN, Classes.of(["background", "stem", "root"]))
