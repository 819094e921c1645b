"""Formats made of named shapes: Labelme, COCO and YOLO."""

import base64
import json
from itertools import permutations

import numpy as np
import pytest
from helpers import blocks, photo, problems, save
from pycocotools import mask as coco

from leafseg import open_dataset
from leafseg.data.survey import survey
from leafseg.errors import DataError


def shape(label, points, kind="rectangle", **rest):
    return {"label": label, "points": points, "shape_type": kind, **rest}


LEAF, RUST = shape("leaf", [[8, 8], [55, 39]]), shape("rust", [[31, 23], [16, 16]])


def encoded(picture):
    return base64.b64encode(save("scratch.png", picture).read_bytes()).decode()


def labelme(shapes, name="a", seed=0, **fields):
    save(f"d/{name}.jpg", photo(seed))
    header = {"imagePath": f"{name}.jpg", "imageData": None, "imageHeight": 48, "imageWidth": 64}
    save(f"d/{name}.json", header | {"shapes": shapes} | fields)
    return "d"


@pytest.mark.parametrize(
    ("drawn", "area"),
    [
        (shape("x", [[5, 5], [15, 5], [15, 15], [5, 15]], "polygon"), 121),
        ({"label": "x", "points": [[5, 5], [15, 5], [15, 15], [5, 15]]}, 121),
        (shape("x", [[15, 15], [5, 5]]), 121),
        (shape("x", [[5, 5], [15, 5], [15, 15], [5, 15]], "oriented_rectangle"), 121),
        (shape("x", [[-9, -9], [3, 3]]), 16),
        (shape("x", [[5, 5], [15, 5]], "polygon"), 11),
        (shape("x", [[30, 20], [30, 30]], "circle"), pytest.approx(np.pi * 10.5**2, rel=0.03)),
        (shape("x", [[10, 20], [29, 20]], "line"), 200),
        (shape("x", [[10, 20], [20, 20], [29, 20]], "linestrip"), 200),
        (shape("x", [[20, 20]], "point"), 97),
        (shape("x", [[20, 20], [40, 20]], "points"), 194),
    ],
)
def test_labelme_shapes(drawn, area):
    assert open_dataset(labelme([drawn])).mask(0).sum() == area


def test_a_labelme_mask_may_overhang():
    patch = encoded(np.eye(10, dtype=bool))
    mask = open_dataset(labelme([shape("x", [[-2, 42], [7, 51]], "mask", mask=patch)])).mask(0)
    assert np.argwhere(mask).tolist() == [[44, 0], [45, 1], [46, 2], [47, 3]]


def test_lesions_lie_over_leaves_in_any_order():
    expected = blocks()
    expected[20:30, 20:30] = 255
    for order in permutations([LEAF, RUST, shape("__ignore__", [[20, 20], [29, 29]])]):
        data = open_dataset(labelme(list(order)))
        assert data.classes.names == ["background", "leaf", "rust"]
        assert (data.mask(0) == expected).all()


def test_a_background_shape_cuts_a_hole():
    data = open_dataset(labelme([LEAF, RUST | {"label": "_background_"}]))
    assert (data.mask(0) == blocks() % 2).all()


def test_a_healthy_photo_needs_no_shapes_and_an_unlabelled_one_is_left_out():
    labelme([RUST])
    labelme([], "b", 1)
    save("d/c.jpg", photo(2))
    data = open_dataset("d")
    assert [r.name for r in data.records] == ["a.jpg", "b.jpg"] and not data.mask(1).any()
    assert "c.jpg" in problems("d", "unpaired")[0]


def test_the_embedded_photo_wins():
    data = open_dataset(labelme([LEAF], imageData=encoded(photo(5)), imagePath="gone.jpg"))
    assert (data.photo(0) == photo(5)).all()


@pytest.mark.parametrize("stated", ["..\\photos\\a.jpg", "C:\\old\\A.JPG", "renamed.jpg"])
def test_labelme_files_in_a_sibling_folder_with_a_stale_path(stated):
    save("d/photos/a.jpg", photo(0))
    text = json.dumps({"imagePath": stated, "shapes": [LEAF, RUST | {"label": "锈"}]}, indent=1)
    save("d/json/a.JSON", "\ufeff" + text.replace("\n", "\r\n"))
    assert (open_dataset("d").mask(0) == blocks()).all()


def test_spellings_are_merged_or_reported():
    for i, label in enumerate(["rust", "rust", "Rust ", "rsut", "stage1", "stage2"]):
        labelme([LEAF, RUST | {"label": label}], f"p{i}", i)
    assert survey("d").classes.names == ["background", "leaf", "rsut", "rust", "stage1", "stage2"]
    alike = [message for message in problems("d", "labels") if "nearly alike" in message]
    assert alike and all("'rsut'" in message for message in alike)
    merged = {"background": {}, "leaf": {}, "rust": {"value": ["rsut", "stage1", "stage2"]}}
    data = open_dataset("d", classes=merged)
    assert all((data.mask(i) == blocks()).all() for i in range(6))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"imageWidth": 100}, "100x48"),
        ({"shapes": [LEAF | {"shape_type": "star"}]}, "star"),
        ({"shapes": [LEAF | {"points": [[0, 0], [1e12, 1e12]]}]}, "far outside"),
        ({"shapes": [LEAF | {"label": None}]}, "no label"),
        ({"imageData": "AAAA"}, r"a\.json"),
    ],
)
def test_a_bad_labelme_file_is_named(fields, cause):
    labelme([LEAF], "b", 1)
    with pytest.raises(DataError, match=cause):
        open_dataset(labelme(**{"shapes": [LEAF]} | fields))


def run_lengths(pixels):
    flat = pixels.ravel(order="F")
    return np.diff([0, *np.flatnonzero(np.diff(flat)) + 1, flat.size]).tolist()


def write_coco(outline, folder="d/train", seed=0):
    save(f"{folder}/a.jpg", photo(seed))
    categories = [
        {"id": 0, "name": "my-project", "supercategory": "none"},
        {"id": 1, "name": "leaf", "supercategory": "my-project"},
        {"id": 5, "name": "rust", "supercategory": "my-project"},
    ]
    objects = [(5, outline), (1, [[8, 8, 56, 8, 56, 40, 8, 40]])]
    document = {
        "images": [{"id": 0, "file_name": "a.jpg", "height": 48, "width": 64}],
        "categories": categories,
        "annotations": [
            {"image_id": 0, "category_id": i, "segmentation": s, "bbox": [16, 16, 16, 8]}
            for i, s in objects
        ],
    }
    save(f"{folder}/_annotations.coco.json", document)
    return "d"


@pytest.mark.parametrize(
    "outline",
    [
        [[16, 16, 24, 16, 24, 24, 16, 24], [24, 16, 32, 16, 32, 24, 24, 24], [1, 1, 2, 2]],
        {"size": [48, 64], "counts": run_lengths(blocks() == 2)},
        {
            "size": [48, 64],
            "counts": coco.encode(np.asfortranarray(blocks() == 2))["counts"].decode(),
        },
    ],
    ids=["polygons", "list", "string"],
)
def test_coco(outline):
    write_coco(outline)
    data = open_dataset(write_coco(outline, "d/valid", 1))
    assert data.classes.names == ["background", "leaf", "rust"]
    assert data.splits == {"train": 1, "val": 1} and (data.mask(0) == blocks()).all()


def test_coco_polygons_match_pycocotools():
    for points in np.random.default_rng(0).uniform(-5, 66, (10, 12)).round(2).tolist():
        expected = coco.decode(coco.frPyObjects([points], 48, 64))[..., 0]
        assert ((open_dataset(write_coco([points])).mask(0) == 2) != expected).sum() <= 2


def test_a_box_with_no_outline_is_ignored_and_reported():
    mask = open_dataset(write_coco([])).mask(0)
    assert ((mask == 255) == (blocks() == 2)).all() and problems("d", "box")


@pytest.mark.parametrize("counts", [[5, 10**9], [5, 5], "0" * 7 + "o" * 9, "55"])
def test_run_lengths_that_do_not_fit_are_refused(counts):
    with pytest.raises(DataError, match=r"a\.jpg"):
        open_dataset(write_coco({"size": [48, 64], "counts": counts}))


def yolo_row(label, left, top, right, bottom):
    points = np.array([[left, top], [right, top], [right, bottom], [left, bottom]]) / [64, 48]
    return " ".join(map(str, [label, *points.ravel()]))


@pytest.mark.parametrize("names", ["[leaf, no]", "\n  0: leaf\n  1: no"])
@pytest.mark.parametrize("layout", ["{split}/{kind}", "{kind}/{split}"])
def test_yolo(names, layout):
    save("d/data.yaml", f"\ufeffpath: /gone\r\ntrain: ../elsewhere\r\nnames: {names}\r\n")
    rows = f"\ufeff{yolo_row(1, 16, 16, 32, 24)}\r\n\r\n{yolo_row(0, 8, 8, 56, 40)} \r\n"
    for i, (split, text) in enumerate([("train", rows), ("train", ""), ("val", None)]):
        save(f"d/{layout.format(split=split, kind='images')}/{i}.jpg", photo(i))
        if text is not None:
            save(f"d/{layout.format(split=split, kind='labels')}/{i}.txt", text)
    data = open_dataset("d")
    assert data.classes.names == ["background", "leaf", "no"]
    assert data.splits == {"train": 2, "val": 1}
    assert (data.mask(0) == blocks()).all() and not data.mask(1).any() and not data.mask(2).any()


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0 0,1 0,1 0,5 0,1 0,5 0,5", "line 1"),
        ("0 8 8 56 8 56 40", "0 to 1"),
        ("3 0 0 1 0 1 1", "3"),
    ],
)
def test_a_bad_yolo_row_is_named(row, cause):
    save("d/data.yaml", "names: [leaf]")
    save("d/images/a.jpg", photo(0))
    save("d/labels/a.txt", row)
    with pytest.raises(DataError, match=rf"a\.txt.*{cause}"):
        open_dataset("d")


def mutated(value, rng):
    """A JSON value with one part, somewhere inside it, dropped or replaced."""
    if not isinstance(value, (dict, list)) or not value or rng.random() < 0.15:
        junk = [None, -1, 1e99, "", "x", [], {}, [[]], [1], True, float("nan"), {"size": 1}]
        return junk[rng.integers(len(junk))]
    value = value.copy()
    key = list(value if isinstance(value, dict) else range(len(value)))[rng.integers(len(value))]
    if rng.random() < 0.15:
        del value[key]
    else:
        value[key] = mutated(value[key], rng)
    return value


@pytest.mark.parametrize("kind", ["labelme", "coco"])
def test_damaged_json_is_read_or_refused_but_never_crashes(kind, tmp_path):
    if kind == "coco":
        write_coco({"size": [48, 64], "counts": run_lengths(blocks() == 2)})
    else:
        labelme([LEAF, shape("x", [[0, 0], [9, 9]], "mask", mask=encoded(np.eye(10, dtype=bool)))])
    path, rng, refused = next(tmp_path.rglob("*.json")), np.random.default_rng(0), 0
    original = json.loads(path.read_text())
    for _ in range(400):
        path.write_text(json.dumps(mutated(original, rng)))
        try:
            assert open_dataset("d").mask(0).shape == (48, 64)
        except DataError:
            refused += 1
    assert 0 < refused < 400


def test_yolo_takes_splits_from_its_paths_and_no_stray_picture_for_a_photo():
    save(
        "d/data.yaml", "names: [leaf]\ntrain: [images/2022, images/2023]\nval: C:\\a\\images\\2024"
    )
    for i, year in enumerate([2022, 2023, 2024, 2024]):
        save(f"d/images/{year}/{i}.jpg", photo(i))
        save(f"d/labels/{year}/{i}.txt", yolo_row(0, 8, 8, 56, 40))
    for stray in ("masks/0.png", "runs/train/val_batch0.jpg", "images/test/9.jpg"):
        save(f"d/{stray}", photo(9))
    assert [r.split for r in open_dataset("d").records] == ["train", "train", "val", "val"]
    assert len(problems("d", "unpaired")) == 3
