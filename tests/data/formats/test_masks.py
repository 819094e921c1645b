"""Mask pictures: how they pair with photos, and what their values mean."""

from pathlib import Path

import numpy as np
import pytest
from helpers import blocks, photo, problems, save
from PIL import Image

from leafseg import open_dataset
from leafseg.errors import DataError

COLOURS = np.uint8([[0, 0, 0], [0, 176, 0], [255, 0, 0]])
BY_COLOUR = 'background: {value: "#000000"}\nleaf: {value: "#00b000"}\nlesion: {value: "#ff0000"}'
BY_INDEX = "background: {value: 0}\nleaf: {value: 1}\nlesion: {value: 2}"


def write(mask, classes=None, suffix="png", **options):
    for i in range(2):
        save(f"d/images/{i}.jpg", photo(i))
        save(f"d/masks/{i}.{suffix}", mask, **options)
    if classes:
        save("d/classes.yaml", classes)
    return "d"


def paletted(mask, colours=((0, 0, 0), (128, 0, 0), (0, 128, 0))):
    picture = Image.fromarray(mask)
    picture.putpalette(np.uint8(colours).tobytes())
    return picture


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{split}/images/{n}.jpg", "{split}/masks/{n}.png"),
        ("images/{split}/{n}.JPG", "annotations/{split}/{n}_mask.png"),
        ("{split}/rust/image/{n}.jpg", "{split}/rust/label/{n}.png"),
        ("Images/{split}/rust/{n}.png", "Labels/{split}/rust/{n}_pseudo.PNG"),
        ("{split}/叶 {n}.v2.jpg", "{split}/叶 {n}.v2_label.png"),
        ("{split}_images/{n}.jpg", "{split}_masks/{n}.jpg.png"),
        ("{split}/{n}.jpg", "{split}annot/{n}.png"),
        ("{split}/JPEGImages/{n}.jpg", "{split}/SegmentationClass/{n}.png"),
    ],
)
def test_usual_layouts(image, mask):
    for i, split in enumerate(["train", "valid", "Test"]):
        for n in range(2):  # the same names in every split
            save("d/" + image.format(split=split, n=n), photo(2 * i + n))
            save("d/" + mask.format(split=split, n=n), np.roll(blocks(), 2 * i + n, 1))
    save("d/__MACOSX/images/._0.jpg", b"x")
    data = open_dataset("d")
    assert data.splits == {"train": 2, "val": 2, "test": 2} and not data.problems
    for i, split in enumerate(data.splits):
        assert (data.split(split).mask(1) == np.roll(blocks(), 2 * i + 1, 1)).all()


def test_other_layouts_are_given_as_two_folders():
    for i in range(3):
        save(f"d/shots/{i}.jpg", photo(i))
        save(f"d/painted/{i}.png", blocks())
    with pytest.raises(DataError, match="--images"):
        open_dataset("d")
    assert len(open_dataset(images="d/shots", masks="d/painted")) == 3
    assert len(open_dataset("d", images="shots", masks="painted")) == 3


def test_a_mask_never_goes_to_the_namesake_in_another_folder():
    write(blocks())
    save("d/rust/images/7.jpg", photo(7))
    save("d/scab/masks/7.png", blocks())
    assert len(open_dataset("d")) == 2 and len(problems("d", "unpaired")) == 2


def test_two_photos_for_one_mask_are_refused():
    write(blocks())
    save("d/images/0.png", photo(9))
    with pytest.raises(DataError, match="not clear which mask"):
        open_dataset("d")


@pytest.mark.parametrize(
    ("mask", "classes"),
    [
        (blocks(), None),
        (blocks(), BY_INDEX),
        (blocks(), "background:\nleaf:\nlesion:"),
        (blocks().astype(np.uint16), None),
        (np.dstack([blocks()] * 3), None),
        (paletted(blocks()), None),
        (paletted(blocks()), BY_INDEX),
        (paletted(2 - blocks(), COLOURS[::-1]), BY_COLOUR),
        (np.uint8([0, 128, 255])[blocks()], None),
        (COLOURS[blocks()], None),
        (COLOURS[blocks()], BY_COLOUR),
        (np.uint8([[9, 9, 9, 0], [0, 176, 0, 255], [255, 0, 0, 255]])[blocks()], BY_COLOUR),
    ],
)
def test_every_kind_of_mask_gives_the_same_ids(mask, classes):
    data = open_dataset(write(mask, classes))
    assert len(data.classes) == 3 and (data.mask(0) == blocks()).all()


@pytest.mark.parametrize("mask", [(blocks() == 2) * np.uint8(255), blocks() == 2])
def test_two_values_are_two_classes(mask):
    data = open_dataset(write(mask))
    assert (data.mask(0) == (blocks() == 2)).all()
    assert data.classes.roles == ["background", None]


@pytest.mark.parametrize("classes", [None, BY_INDEX])
def test_255_among_class_numbers_is_ignored(classes):
    mask = blocks()
    mask[:4] = 255
    data = open_dataset(write(mask, classes))
    assert len(data.classes) == 3 and (data.mask(0) == mask).all()


@pytest.mark.parametrize(
    ("mask", "classes", "value"),
    [
        (np.uint8([*COLOURS[:2], [0, 0, 255]])[blocks()], BY_COLOUR, "#0000ff"),
        (np.uint8([0, 1, 7])[blocks()], BY_INDEX, "7"),
    ],
)
def test_a_value_that_fits_no_class_is_named_with_its_file(mask, classes, value):
    with pytest.raises(DataError, match=rf"(?s)0\.png has the value {value} .*1\.png"):
        open_dataset(write(mask, classes))


@pytest.mark.parametrize("stated", [False, True])
@pytest.mark.parametrize("damage", ["jpeg", "antialiased"])
def test_stray_pixels_snap_to_a_class_and_are_counted(damage, stated):
    picture = Image.fromarray(COLOURS[blocks()])
    if damage == "antialiased":
        picture = picture.resize((160, 120), Image.Resampling.BILINEAR).resize(picture.size)
    suffix = "jpg" if damage == "jpeg" else "png"
    data = open_dataset(write(picture, BY_COLOUR * stated, suffix, quality=90))
    assert len(data.classes) == 3 and (data.mask(0) == blocks()).mean() > 0.99
    assert "stray pixels were snapped" in problems("d", "stray")[0]


def test_a_blend_of_two_classes_does_not_become_a_third():
    mask = np.uint8([0, 255, 255])[blocks()]
    mask[42:, :20] = 128
    mask[7, 8:56] = range(81, 177, 2)
    assert not (open_dataset(write(mask)).mask(0)[:40] == 1).any()


def test_a_portrait_photo_is_turned_before_its_size_is_checked():
    write(blocks())
    exif = Image.Exif()
    exif[0x0112] = 6
    save("d/images/0.jpg", photo(0).transpose(Image.Transpose.ROTATE_90), exif=exif, quality=98)
    assert abs(open_dataset("d").photo(0) - np.asarray(photo(0), int)).mean() < 6
    save("d/images/1.jpg", photo(1), exif=exif)
    assert "EXIF" in problems("d", "size")[0]


def test_all_bad_files_are_named_at_once():
    for i in range(5):
        save(f"d/images/{i}.jpg", photo(i))
        save(f"d/masks/{i}.png", blocks())
    save("d/images/1.jpg", b"not a photo")
    save("d/masks/2.png", blocks((50, 64)))
    save("d/masks/3.png", b"")
    Path("d/masks/4.png").unlink()
    with pytest.raises(DataError) as caught:
        open_dataset("d")
    assert all(name in str(caught.value) for name in ("1.jpg", "2.png", "3.png", "4.jpg"))


@pytest.mark.parametrize(
    "table",
    [
        "Pixel Value, Class\n0, background\n1, leaf\n2, ржавчина",
        "\ufeffPixel Value, Class\r\n0, background\r\n1, leaf\r\n2, ржавчина\r\n\r\n",
        'PIXEL VALUE;CLASS\n2;"ржавчина"\n0;background\n1;leaf\n',
    ],
)
def test_roboflow_masks(table):
    for i, split in enumerate(["train", "valid"]):
        save(f"d/{split}/a_jpg.rf.{i}f.jpg", photo(i))
        save(f"d/{split}/a_jpg.rf.{i}f_mask.png", blocks())
        save(f"d/{split}/_classes.csv", table)
    data = open_dataset("d")
    assert data.classes.names == ["background", "leaf", "ржавчина"]
    assert data.splits == {"train": 1, "val": 1} and (data.mask(1) == blocks()).all()


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("channels", [1, 3])
def test_cvat_masks_with_a_background_that_is_not_black(newline, channels):
    lines = ["\ufeff# label:color_rgb:parts:actions", "leaf:0,0,0::", "background:9,9,200::"]
    save("d/labelmap.txt", newline.join([*lines, "leaf rust:250,50,83::", ""]))
    colours = np.uint8([[9, 9, 200], [0, 0, 0], [250, 50, 83]])
    for i in range(3):
        save(f"d/JPEGImages/a.{i}.jpg", photo(i))
        save(f"d/SegmentationClass/a.{i}.png", blocks() if channels == 1 else colours[blocks()])
        save(f"d/SegmentationObject/a.{i}.png", blocks())
    save("d/ImageSets/Segmentation/Train.txt", f"\ufeffa.0{newline}a.2{newline}")
    save("d/ImageSets/Segmentation/val.txt", "A.1")
    save("d/ImageSets/Segmentation/trainval.txt", "a.0\na.1\na.2")
    data = open_dataset("d")
    assert data.classes.names == ["background", "leaf", "leaf rust"]
    assert [r.split for r in data.records] == ["train", "val", "train"]
    assert (data.mask(0) == blocks()).all()


def test_a_labelmap_that_a_spreadsheet_changed_is_refused():
    save("d/JPEGImages/a.jpg", photo(0))
    save("d/SegmentationClass/a.png", blocks())
    save("d/labelmap.txt", "background:0;0;0::\nleaf:0;128;0::")
    with pytest.raises(DataError, match="line 1"):
        open_dataset("d")


def test_masks_that_mix_1_and_255_for_one_class_are_not_guessed():
    write(np.uint8(blocks() == 2))
    save("d/masks/1.png", (blocks() == 2) * np.uint8(255))
    with pytest.raises(DataError, match="others 0 and 255"):
        open_dataset("d")
    data = open_dataset("d", classes={"leaf": {"value": 0}, "lesion": {"value": [1, 255]}})
    assert (data.mask(0) == data.mask(1)).all()
