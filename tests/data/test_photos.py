import struct
import zlib
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from helpers import photo, save
from PIL import Image, ImageOps

from leafseg.data import photos
from leafseg.data.photos import read_photo
from leafseg.data.preprocessing import Preprocessing, resize_mask
from leafseg.data.walking import is_picture, walk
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
    assert is_picture(Path("IMG_1.HEIC"))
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
    assert [p.name for p in walk(tmp_path) if is_picture(p)] == ["a.jpg"]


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


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_reduced_jpeg_of_odd_size_keeps_its_frame(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save("a.jpg", photo(0, (521, 777)), exif=exif, quality=95)
    (small, shape), (whole, expected) = read_photo(path, 64**2), read_photo(path)
    assert shape == expected and sorted(small.size) == [65, 97]
    assert abs(pixels(small) - pixels(whole.resize(small.size))).mean() < 1.2


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_heic_photo_is_read_upright(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    pillow_heif.from_pillow(photo(0)).save("a.HEIC", quality=95, exif=exif.tobytes())
    expected = np.rot90(pixels(photo(0)), -(orientation == 6))
    assert abs(pixels("a.HEIC") - expected).mean() < 10


def test_the_limit_is_ours_and_is_checked_in_the_header(monkeypatch):
    data = bytearray(save("a.png", photo(0)).read_bytes())
    data[16:24] = struct.pack(">II", 20_000, 12_501)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(DataError, match="20000 x 12501 pixels, and the limit is 250 megapixels"):
        read_photo(bytes(data))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert read_photo(save("a.tif", photo(0).convert("RGBA")))[1] == (48, 64)
    assert Image.MAX_IMAGE_PIXELS == 100


def test_a_tiffs_thumbnail_is_passed_over_but_not_its_second_page():
    save("a.tif", photo(0), save_all=True, append_images=[photo(1, (12, 16))])
    assert (pixels("a.tif") == pixels(photo(0))).all()
    with pytest.raises(DataError, match="several pages"):
        read_photo(save("b.tif", photo(0), save_all=True, append_images=[photo(1)]))


def test_a_fault_in_another_exif_tag_does_not_stop_the_turn():
    tags = struct.pack("<HHIIHHI4s", 0x0112, 3, 1, 6, 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + tags + bytes(4)
    turned, shape = read_photo(save("a.jpg", photo(0), exif=exif))
    assert shape == read_photo(turned)[1] == (64, 48)
