import numpy as np
import pytest
import torch
from helpers import TINY, randomised

from leafseg import Classes, create_model
from leafseg.training.recipes import RECIPES, complete
from leafseg.training.start import starting_model


def test_head_rows_carry_over_by_role():
    old = randomised(create_model("mixseg_t", classes=["background", "leaf", "lesion"], **TINY))
    classes = Classes.of(
        {"rust": "lesion", "blade": "leaf", "scab": "lesion", "soil": "background"}
    )
    new = starting_model(old, "auto", classes, np.ones(4), {})[0]
    x = torch.randn(1, 3, 64, 64)
    rust, blade, scab, soil = new(x).softmax(1)[0]
    torch.testing.assert_close(torch.stack([soil, blade, rust + scab]), old(x).softmax(1)[0])
    assert old.num_classes == 3


@pytest.mark.network
def test_a_model_without_leaf_weights_starts_from_imagenet():
    _, kind, words = starting_model("unet", "auto", Classes.of(["leaf", "lesion"]), np.ones(2), {})
    assert kind == "imagenet" and "resnet18" in words


@pytest.mark.parametrize("photos", [8, 100, 100_000])
@pytest.mark.parametrize("on_cpu", [True, False])
def test_the_default_length_suits_any_number_of_photos(photos, on_cpu):
    recipe = complete(
        RECIPES["default"],
        photos=photos,
        photo_side=900,
        model_size=512,
        start="leaf",
        on_cpu=on_cpu,
    )
    assert recipe.epochs >= 2 and 800 <= recipe.epochs * photos / recipe.batch_size <= 50_000


def test_the_papers_schedules():
    mixseg, manet = RECIPES["mixseg"], RECIPES["manet"]
    assert [mixseg.lr * mixseg.lr_factor(p) for p in (0, 1)] == pytest.approx([1e-4, 1e-7])
    assert [manet.lr * manet.lr_factor(p) for p in (0.24, 0.25)] == pytest.approx([1e-4, 1e-5])
    assert (len(mixseg.augmentations), len(manet.augmentations)) == (6, 12)
