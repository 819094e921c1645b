from pathlib import Path

import numpy as np
import pytest
from helpers import photo, save
from PIL import Image, ImageOps

from leafseg.data import photos
from leafseg.data.photos import read_photo, walk
from leafseg.data.preprocessing import Preprocessing, resize_mask
from leafseg.errors import DataError


def pixels(source):
    return np.asarray(read_photo(source)[0]).astype(int)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_photos_come_upright(suffix, orientation):
    stored = photo(0, (64, 96))
    stored.getexif()[0x0112] = orientation
    path = save(f"a.{suffix}", stored, exif=stored.getexif(), quality=98, lossless=True)
    expected = np.asarray(ImageOps.exif_transpose(stored))
    assert abs(pixels(path) - expected).mean() < 5
    assert read_photo(path, min_pixels=100)[1] == expected.shape[:2]


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_sixteen_bits_are_rescaled(suffix):
    grey = np.asarray(photo(0).convert("L"))
    assert (pixels(save(f"a.{suffix}", grey.astype(np.uint16) * 257)) == grey[..., None]).all()


def test_transparent_pixels_turn_white():
    rgba = np.dstack([photo(0), np.full((48, 64), 255, np.uint8)])
    rgba[:10, :, 3] = 0
    result = pixels(save("a.png", rgba))
    assert (result[:10] == 255).all() and (result[10:] == rgba[10:, :, :3]).all()


@pytest.mark.parametrize(("mode", "suffix"), [("CMYK", "jpg"), ("P", "png"), ("RGB", "bmp")])
def test_other_modes_look_the_same(mode, suffix):
    path = save(f"叶 é.{suffix}", photo(0).convert(mode, palette=Image.Palette.ADAPTIVE))
    assert abs(pixels(path) - photo(0)).mean() < 12


def test_a_missing_heic_extra_is_named(monkeypatch):
    monkeypatch.setattr(photos, "_heic_is_supported", lambda: False)
    assert photos.is_picture(Path("IMG_1.HEIC"))
    with pytest.raises(DataError, match=r"\[heic\]"):
        read_photo(save("IMG_1.HEIC", b"ftypheic"))


@pytest.mark.parametrize("share", [0, 0.1, 0.6])
def test_a_cut_file_is_named(share):
    data = save("a.jpg", photo(0, (200, 200))).read_bytes()
    with pytest.raises(DataError, match=r"a\.jpg"):
        read_photo(save("a.jpg", data[: int(share * len(data))]))


def test_what_systems_leave_behind_is_no_photo(tmp_path):
    for name in ("a.jpg", "._a.jpg", "__MACOSX/a.jpg", "Thumbs.db", ".trash/b.jpg"):
        save(name, b"x")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert [p.name for p in walk(tmp_path) if photos.is_picture(p)] == ["a.jpg"]


def test_input_keeps_the_aspect_ratio_and_area():
    for height, width in np.random.default_rng(0).integers(300, 3000, (50, 2)).tolist():
        h, w = Preprocessing().shape((height, width))
        assert h % 32 == w % 32 == 0
        assert h * w == pytest.approx(512**2, rel=0.15)
        assert h / w == pytest.approx(height / width, rel=0.15)


def test_resizing_a_mask_neither_blends_nor_shifts():
    rng = np.random.default_rng(0)
    for old, new in rng.integers(3, 90, (30, 2, 2)).tolist():
        mask = rng.choice(np.uint8([0, 2, 255]), old)
        resized = resize_mask(mask, new)
        assert set(resized.ravel()) <= {0, 2, 255} and list(resized.shape) == new
    mask = rng.integers(0, 9, (7, 5), np.uint8)
    assert (resize_mask(mask.repeat(3, 0).repeat(3, 1), (7, 5)) == mask).all()
    assert resize_mask(np.uint8([[0, 1, 2]]), (1, 1)) == 1  # the centre, not the corner
