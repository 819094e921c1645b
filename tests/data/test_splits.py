import io

import numpy as np
import pytest
from helpers import blocks, photo, save
from PIL import Image, ImageEnhance

from leafseg import open_dataset
from leafseg.data.photos import read_photo
from leafseg.data.render import render_leaf
from leafseg.data.splits import make_folds
from leafseg.data.survey import survey
from leafseg.data.twins import group_twins, thumbnail


def test_twins_are_found_under_flips_turns_and_saving_again():
    originals = [
        Image.fromarray(render_leaf(i, (192, 256), backgrounds=["paper"]).photo) for i in range(14)
    ]
    copies = []
    for i, original in enumerate(originals):
        copy = ImageEnhance.Brightness(original.transpose(i % 7)).enhance(0.8 + i / 70)
        copy.resize((200, 200)).save(file := io.BytesIO(), "JPEG", quality=70)
        copies.append(read_photo(file.getvalue())[0])
    assert group_twins([thumbnail(p) for p in originals + copies]) == [*range(14)] * 2


def test_two_subjects_before_one_backdrop_are_not_twins():
    pictures = [np.array(photo(0, (256, 256))) for _ in range(2)]
    pictures[0][100:130, 100:106], pictures[1][100:106, 110:140] = 255, 255
    assert group_twins([thumbnail(Image.fromarray(p)) for p in pictures]) == [0, 1]


def test_folds_keep_twins_together_and_rare_classes_on_both_sides():
    rng = np.random.default_rng(0)
    for seed in range(60):
        count = rng.integers(12, 80)
        groups = np.minimum(np.arange(count), rng.integers(8, 4 * count, count))
        present = np.zeros((count, 4), bool)
        present[:, 0], present[[0, 1], 1], present[[2, 3, 4], 2], present[5, 3] = (True,) * 4
        folds = make_folds(present, groups.tolist(), 5, seed)
        assert (folds == folds[groups])[groups == groups[groups]].all()
        assert present[folds == 0].any(0).tolist() == [True, True, True, False]
        assert present[folds != 0].any(0).all() and (folds == 0).mean() < 0.45


def write(name, picture):
    split, _, stem = name.rpartition("/")
    save(f"d/{split}/images/{stem}.jpg", picture, quality=95)
    save(f"d/{split}/masks/{stem}.png", blocks())


def test_a_drawn_split_is_seeded_and_has_no_leak():
    for i in range(15):
        write(f"{i:02}a", photo(i))
        write(f"{i:02}b", photo(i).transpose(Image.Transpose.FLIP_LEFT_RIGHT))
    first, again, other = ([r.split for r in open_dataset("d", seed=s).records] for s in (0, 0, 1))
    assert first == again != other
    assert first[::2] == first[1::2] and first.count("val") == 6


def test_given_splits_stand_and_their_leaks_are_reported():
    for i, split in enumerate(["train", "train", "val", "test"]):
        write(f"{split}/{i}", photo(i))
    write("test/copy", photo(1).transpose(Image.Transpose.ROTATE_180))
    assert survey("d").leaks == {"test/images/copy.jpg": "train/images/1.jpg"}
    assert open_dataset("d").splits == {"train": 2, "val": 1, "test": 2}


def test_val_comes_from_train_and_never_from_test():
    for i in range(12):
        write(f"{'train' if i < 10 else 'test'}/{i}", photo(i))
    assert open_dataset("d").splits == {"train": 8, "val": 2, "test": 2}


@pytest.mark.parametrize(
    ("folder", "kind", "photos", "groups", "names"),
    [
        ("soybean", "mask folders", 63, 62, "leaf rust"),
        ("formats/roboflow_coco", "COCO", 8, 8, "background leaf root stem"),
        ("formats/roboflow_masks", "Roboflow masks", 4, 4, "background cabinet ceiling"),
        ("formats/datumaro/coco_instances", "COCO", 2, 2, "background a b c"),
        ("formats/datumaro/voc_dataset1", "Pascal VOC", 1, 1, "background"),
        ("coffee", "mask folders", 450, 450, "background leaf lesion"),
    ],
)
def test_real_exports(real_data, folder, kind, photos, groups, names):
    data = open_dataset(real_data / folder)
    assert (data.format, len(data), len({r.group for r in data.records})) == (kind, photos, groups)
    assert " ".join(data.classes.names).startswith(names)
