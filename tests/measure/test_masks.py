import math

import cv2
import numpy as np
import pytest
from skimage import draw
from skimage.measure import label, regionprops

from leafseg.errors import DataError, UsageError
from leafseg.measure import audpc, ccc, horsfall_barratt, measure_mask

TWO = {"background": None, "leaf": None, "rust": "lesion", "scab": "lesion", "coin": "other"}


def lesion_of(rows, columns):
    mask = np.ones((400, 400), np.uint8)
    mask[rows, columns] = 2
    (lesion,) = measure_mask(mask).lesions
    return lesion


@pytest.mark.parametrize(("height", "width"), [(1, 1), (10, 40), (40, 10), (25, 25), (1, 30)])
def test_a_rectangle(height, width):
    lesion = lesion_of(slice(20, 20 + height), slice(50, 50 + width))
    assert (lesion.area, lesion.box, lesion.cut) == (height * width, (50, 20, width, height), False)
    assert lesion.centre == (50 + (width - 1) / 2, 20 + (height - 1) / 2)
    assert [lesion.width, lesion.length] == pytest.approx(sorted([height, width]))


@pytest.mark.parametrize("degrees", [0, 17, 45, 90, 133])
@pytest.mark.parametrize(("a", "b"), [(150, 40), (60, 60), (30, 12)])
def test_an_ellipse(a, b, degrees):
    lesion = lesion_of(*draw.ellipse(200.3, 199.6, a, b, rotation=math.radians(degrees)))
    ramanujan = math.pi * (3 * (a + b) - math.sqrt((3 * a + b) * (a + 3 * b)))
    assert lesion.area == pytest.approx(math.pi * a * b, rel=0.01)
    assert lesion.perimeter == pytest.approx(ramanujan, rel=0.03)
    assert (lesion.length, lesion.width) == pytest.approx((2 * a, 2 * b), abs=1.1)


@pytest.mark.parametrize("seed", range(30))
def test_random_masks_match_scikit_image(seed):
    rng = np.random.default_rng(seed)
    cells = rng.choice(6, rng.integers(1, 30, 2), p=rng.dirichlet(np.ones(6))).astype(np.uint8)
    mask = cv2.resize(cells, rng.integers(1, 60, 2), interpolation=cv2.INTER_NEAREST)
    mask[mask == 5] = 255
    found, tissue = measure_mask(mask, TWO, ignore=255), label((mask > 0) & (mask < 4))
    spots = label(mask * ((mask == 2) | (mask == 3)))

    def counterpart(region, labels):
        return next(r for r in regionprops(labels) if r.area == region.area and np.allclose(
            r.centroid[::-1], region.centre
        ) and r.bbox[1::-1] == region.box[:2])  # fmt: skip

    assert (len(found.leaves), len(found.lesions)) == (tissue.max(), spots.max())
    pieces = [counterpart(leaf, tissue) for leaf in found.leaves]
    for leaf, piece in zip(found.leaves, pieces, strict=True):
        own = tissue == piece.label
        assert leaf.perimeter == pytest.approx(piece.perimeter_crofton)
        assert list(leaf.areas.values()) == np.bincount(mask[own], minlength=5).tolist()
        assert leaf.cut == (own.sum() > own[1:-1, 1:-1].sum())
        assert leaf.lesion_count == sum(lesion.leaf == leaf.number for lesion in found.lesions)
    for lesion in found.lesions[:: len(found.lesions) // 20 + 1]:
        spot = counterpart(lesion, spots)
        assert lesion.perimeter == pytest.approx(spot.perimeter_crofton)
        assert lesion.name == list(TWO)[mask[tuple(spot.coords[0])]]
        assert pieces[lesion.leaf - 1].label == tissue[tuple(spot.coords[0])]
        assert 0.7 <= lesion.width <= lesion.length <= spot.feret_diameter_max + 1.01


def test_a_scanner_with_four_leaves_in_millimetres():
    mask = np.zeros((100, 100), np.uint8)
    mask[12:32, 5:45], mask[8:38, 60:100], mask[60:80, 5:25], mask[55:75, 50:70] = 1, 1, 1, 1
    mask[20:24, 10:20], mask[60:70, 55:65], mask[90:95, 90:95] = 2, 3, 4
    found = measure_mask(mask, TWO)
    assert [(leaf.severity, leaf.grade, leaf.cut) for leaf in found.leaves] == [
        *((5, 2, False), (0, 0, True), (0, 0, False), (25, 4, False))
    ]
    assert found.severity == 5 and found.flags == ["cut_leaf"]
    assert found.severities == pytest.approx({"rust": 4 / 2.8, "scab": 10 / 2.8})
    tables = found.tables(pixels_per_mm=2)
    (photo,), rust = tables["results"], tables["lesions"][0]
    assert (photo["leaf_area_mm2"], photo["mm2_coin"], photo["lesion_count_scab"]) == (700, 6.25, 1)
    assert [rust[k] for k in ("leaf", "class", "area_mm2", "length_mm")] == [1, "rust", 10, 5]
    assert not [name for rows in found.tables().values() for name in rows[0] if "mm" in name]


def test_what_is_undefined_is_none():
    mask = np.eye(4, dtype=bool)
    found = measure_mask(mask, ["background", "lesion"])
    assert (found.severity, found.grade, found.leaf_area, found.flags) == (None, None, None, [])
    assert [(lesion.leaf, lesion.area) for lesion in found.lesions] == [(None, 4)]
    empty = measure_mask(0 * mask)
    assert (empty.severity, empty.flags, empty.lesion_count) == (None, ["no_leaf"], 0)
    assert measure_mask(mask, ["leaf", "lesion"]).flags == []  # a close-up, which is always cut


@pytest.mark.parametrize(
    "mask", [np.zeros((2, 2, 3), int), np.ones((2, 2)), [[3]], [[0, 255]], [[-1]], [[]]]
)
def test_a_mask_that_is_not_class_ids(mask):
    with pytest.raises(DataError, match="mask"):
        measure_mask(mask)


def test_a_mask_of_0_and_255_has_two_classes():
    assert measure_mask(np.uint8([[0, 0, 0, 255]]), ["leaf", "lesion"]).severity == 25


def test_horsfall_barratt_grades_include_their_upper_limit():
    limits = [0, 3, 6, 12, 25, 50, 75, 88, 94, 97]
    assert [horsfall_barratt(limit) for limit in limits] == list(range(10))
    assert [horsfall_barratt(limit + 1e-9) for limit in limits] == list(range(1, 11))
    assert [horsfall_barratt(x) for x in (99.999, 100, None, math.nan)] == [10, 11, None, None]
    with pytest.raises(UsageError):
        horsfall_barratt(101)


def test_audpc_and_ccc():
    severities, days = [8, 13, 78, 92, 99, 99.5, 99.9], list(range(0, 43, 7))
    assert audpc(severities, days) == audpc(severities[::-1], days[::-1]) == pytest.approx(3048.15)
    assert math.isnan(audpc([1, None], [0, 1]))
    for times in ([0, 0], [0], ["a", "b"]):
        with pytest.raises(UsageError):
            audpc([1, 2], times)
    assert ccc([1, 2, 3], [2, 3, 4]) == pytest.approx(4 / 7)
