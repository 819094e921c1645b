import json
from pathlib import Path

import numpy as np
import pytest
from helpers import iou, photo, save
from PIL import Image

from leafseg import Classes, open_dataset
from leafseg.data.photos import read_photo
from leafseg.data.render import render_leaf
from leafseg.measure import measure_mask
from leafseg.report.labelme import write_labelme

PLAIN = Classes.of(["background", "leaf", "lesion"])


def round_trip(mask, classes, source=None):
    write_labelme("d/a", source or save("a.png", photo(0, mask.shape)), mask, classes)
    return open_dataset("d", classes=classes)


@pytest.mark.parametrize("seed", range(6))
def test_rendered_masks_come_back_with_few_points(seed):
    mask = render_leaf(seed, (700, 900), diseases=["rust", "mosaic", "blight"]).mask
    back = round_trip(mask, PLAIN).mask(0)
    assert iou(back > 0, mask > 0) > 0.99 and iou(back == 2, mask == 2) > 0.94
    assert (back == 2).sum() == pytest.approx((mask == 2).sum(), rel=0.025)
    shapes = json.loads(Path("d/a.json").read_text())["shapes"]
    assert shapes[0]["label"] == "leaf" and np.median([len(s["points"]) for s in shapes]) < 100


@pytest.mark.parametrize("names", [PLAIN.names, ["leaf", "lesion", "eye"]])
def test_holes_islands_and_single_pixels_come_back(names):
    mask = np.zeros((90, 90), np.uint8)
    for inset, value in ((0, 1), (6, 0), (12, 1), (18, 2), (24, 1), (30, 2), (36, 0), (44, 2)):
        mask[inset : 90 - inset, inset : 90 - inset] = value
    mask[2, 40], mask[3, 60:64] = 2, 2
    back = round_trip(mask, Classes.of(names)).mask(0)
    assert (back != mask).sum() <= 20 and back[2, 40] == 2  # a hole's corners are cut
    assert all(len(s["points"]) > 2 for s in json.loads(Path("d/a.json").read_text())["shapes"])


@pytest.mark.parametrize("name", ["a.jpg", "a.tif", "a.webp"])
def test_the_copy_of_a_turned_photo_is_upright(name):
    exif = Image.Exif()
    exif[0x0112] = 6
    source = save(name, photo(0), exif=exif)
    data = round_trip(np.tri(64, 48, dtype=np.uint8), PLAIN, source)
    assert Image.open(data.records[0].sample.path).size == (48, 64)
    assert abs(data.photo(0) - np.asarray(read_photo(source)[0]).astype(int)).mean() < 3


@pytest.mark.parametrize("seed", range(4))
def test_holes_in_a_leaf_are_shapes_of_their_own_and_make_no_new_leaves(seed):
    rng, mask = np.random.default_rng(seed), np.pad(np.ones((180, 180), np.uint8), 10)
    for top, left in rng.integers(2, 14, (15, 2)) * 12:
        mask[top : top + 7, left : left + 9] = 0
    assert (round_trip(mask, PLAIN).mask(0) == mask).all()
    assert max(len(s["points"]) for s in json.loads(Path("d/a.json").read_text())["shapes"]) == 4


@pytest.mark.parametrize("seed", range(4))
def test_a_lesion_full_of_green_islands_stays_one_lesion(seed):
    noise = Image.fromarray(np.random.default_rng(seed).normal(size=(20, 20)).astype("f"))
    mask = 1 + (np.asarray(noise.resize((400, 400))) > -0.5).astype(np.uint8)
    back = round_trip(mask, PLAIN).mask(0)
    assert measure_mask(back).lesion_count == measure_mask(mask).lesion_count
    assert (back == mask).mean() > 0.99
