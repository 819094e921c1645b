"""Find photos and decode them as a person would see them."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from leafseg.errors import DataError, missing_extra
from leafseg.files import StrPath

PhotoLike = StrPath | bytes | Image.Image | np.ndarray
Shape = tuple[int, int]  # height, width

HEIC = {".heic", ".heif"}
SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp"} | HEIC
#: An empty file that marks a folder as leafseg's output, so that it is never read as input.
OUTPUT_MARK = ".leafseg-output"


def walk(folder: Path) -> list[Path]:
    """Every file under a folder, sorted, without hidden files and leafseg's own output."""
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        if here.resolve() in seen or (OUTPUT_MARK in names and here != folder):
            folders.clear()
            continue
        seen.add(here.resolve())
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in ("__MACOSX", "@eaDir"))
        found += [here / name for name in names if name[0] != "."]
    return sorted(found)


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


@cache
def _heic_is_supported() -> bool:
    if find_spec("pi_heif") is None:
        return False
    import pi_heif

    pi_heif.register_heif_opener()
    return True


@contextmanager
def open_picture(source: StrPath | bytes) -> Iterator[Image.Image]:
    """Open a file. Any failure to decode it, inside the block too, becomes a `DataError`."""
    label = "the embedded picture" if isinstance(source, bytes) else os.fspath(source)
    if not _heic_is_supported() and Path(label).suffix.lower() in HEIC:
        raise DataError(str(missing_extra(f"{label} is a HEIC photo, which", "heic")))
    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image:
            yield image
    except DataError:
        raise
    except Image.UnidentifiedImageError as error:
        raise DataError(f"Cannot read {label}: it is not a picture, or it is damaged.") from error
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"Cannot read {label}: {reason}.") from error


def read_photo(source: PhotoLike, min_pixels: int | None = None) -> tuple[Image.Image, Shape]:
    """An upright 8-bit RGB image, and the upright photo's full height and width.

    With ``min_pixels``, a JPEG may be decoded at a half, a quarter or an eighth of its size, as
    long as that many pixels remain.
    """
    if isinstance(source, np.ndarray):
        source = _from_array(source)
    if isinstance(source, Image.Image):
        image = _to_rgb(ImageOps.exif_transpose(source))
        return image, (image.height, image.width)
    if not isinstance(source, (str, os.PathLike, bytes)):
        raise DataError(f"A photo is a path, a PIL image or an array, not {type(source).__name__}.")
    with open_picture(source) as image:
        width, height = image.size
        if min_pixels and image.format in ("JPEG", "MPO"):
            # Only factors that divide both sides: others leave a part-filled last row or column.
            factors = [f for f in (2, 4, 8) if width % f == height % f == 0]
            factor = max((f for f in factors if width * height >= min_pixels * f * f), default=1)
            image.draft(None, (width // factor, height // factor))
        else:
            factor = 1
        image.load()  # a TIFF turns itself upright here, and drops its orientation tag
        if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
            ImageOps.exif_transpose(image, in_place=True)
        upright = _to_rgb(image)
    return upright, (upright.height * factor, upright.width * factor)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16 bits to white
        values = np.asarray(image)
        is_8_bit = image.mode == "I" and values.max() <= 255
        image = _from_array(values.clip(0, 65535).astype(np.uint8 if is_8_bit else np.uint16))
    elif image.mode == "F":
        image = _from_array(np.asarray(image))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def to_uint8(array: np.ndarray) -> np.ndarray:
    """8-bit values from uint8, uint16, or floats from 0 to 1."""
    if array.dtype == np.uint8:
        return array
    if array.dtype == np.uint16:
        return (array >> 8).astype(np.uint8)
    if array.dtype.kind == "f" and array.min() >= 0 and array.max() <= 1:
        return (array * 255 + 0.5).astype(np.uint8)
    raise DataError(
        f"A photo's values must be uint8, uint16, or floats from 0 to 1. These are {array.dtype} "
        f"from {array.min()} to {array.max()}."
    )


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise DataError(f"An array photo is height x width x 1, 3 or 4, not {array.shape}.")
    return Image.fromarray(to_uint8(array))
