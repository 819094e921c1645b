"""Decode photos as a person would see them."""

import io
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from leafseg.data.walking import HEIC
from leafseg.errors import DataError, missing_extra
from leafseg.files import StrPath

PhotoLike = StrPath | bytes | Image.Image | np.ndarray
Shape = tuple[int, int]  # height, width

MAX_PIXELS = 250_000_000
#: Pillow would open most of these as TIFFs, and return their thumbnails.
RAW = {".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2"}
_STRIP = 1 << 21
#: For each EXIF orientation. ImageOps.exif_transpose fails on a fault in any other tag.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_pillows_limit = threading.RLock()


@cache
def _heic_is_supported() -> bool:
    if find_spec("pi_heif") is None:
        return False
    import pi_heif

    pi_heif.register_heif_opener()
    return True


@contextmanager
def _past_pillows_limit() -> Iterator[None]:
    """Pillow's limit is lower than ours, and global. It is put back for the rest of the program."""
    with _pillows_limit:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit


@contextmanager
def open_picture(source: StrPath | bytes) -> Iterator[Image.Image]:
    """Open a file. Any failure to decode it, inside the block too, becomes a `DataError`."""
    label = "the embedded picture" if isinstance(source, bytes) else os.fspath(source)
    if not _heic_is_supported() and Path(label).suffix.lower() in HEIC:
        raise DataError(str(missing_extra(f"{label} is a HEIC photo, which", "heic")))
    if Path(label).suffix.lower() in RAW:
        raise DataError(f"{label} is a RAW photo. Export it as a JPEG or a TIFF.")
    try:
        with ExitStack() as stack:
            with _pillows_limit:
                limit = Image.MAX_IMAGE_PIXELS
                with _past_pillows_limit():
                    file = io.BytesIO(source) if isinstance(source, bytes) else source
                    image = stack.enter_context(Image.open(file))
            if (pixels := image.width * image.height) > MAX_PIXELS:
                raise DataError(
                    f"{label} is {image.width} x {image.height} pixels, and the limit is "
                    f"{MAX_PIXELS // 10**6} megapixels. Cut it up, or scale it down."
                )
            if limit and pixels > limit:  # a TIFF checks it again when it loads
                stack.enter_context(_past_pillows_limit())
            yield image
    except (DataError, MemoryError):
        raise
    except Image.UnidentifiedImageError as error:
        raise DataError(f"Cannot read {label}: it is not a picture, or it is damaged.") from error
    except Exception as error:  # on a damaged file, the decoders raise almost anything
        reason = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
        raise DataError(f"Cannot read {label}: {reason.rstrip('.')}.") from error


def read_photo(source: PhotoLike, min_pixels: int | None = None) -> tuple[Image.Image, Shape]:
    """An upright 8-bit RGB image, and the upright photo's full height and width.

    With ``min_pixels``, a JPEG may be decoded at a half, a quarter or an eighth of its size, as
    long as that many pixels remain.
    """
    if isinstance(source, np.ndarray):
        source = _from_array(source)
    if isinstance(source, Image.Image):
        image = _to_rgb(upright(source))
        return image, (image.height, image.width)
    if not isinstance(source, (str, os.PathLike, bytes)):
        raise DataError(f"A photo is a path, a PIL image or an array, not {type(source).__name__}.")
    with open_picture(source) as image:
        _require_one_page(image)
        if min_pixels and image.format in ("JPEG", "MPO"):
            return _read_reduced(image, min_pixels)
        image = upright(image)
    image = _to_rgb(image)  # only now, so that a turned scan's first copy is freed
    return image, (image.height, image.width)


def _require_one_page(image: Image.Image) -> None:
    """A second page that is much smaller is a thumbnail."""
    if image.format == "TIFF" and getattr(image, "is_animated", False):
        first = image.width * image.height
        image.seek(1)
        if 2 * image.width * image.height > first:
            raise ValueError("it has several pages. Save each as a file of its own")
        image.seek(0)


def _read_reduced(image: Image.Image, min_pixels: int) -> tuple[Image.Image, Shape]:
    width, height = image.size
    sideways = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    fitting = (f for f in (8, 4, 2) if width * height >= min_pixels * f * f)
    factor = next((f for f in fitting if min(width, height) >= 32 * f), 1)
    size = width // factor, height // factor
    image.draft(None, size)
    image.load()
    if image.size != size:  # the last row or column is only part filled
        image = image.resize(
            size, Image.Resampling.BICUBIC, (0, 0, width / factor, height / factor)
        )
    return _to_rgb(upright(image)), (width, height) if sideways else (height, width)


def upright(image: Image.Image) -> Image.Image:
    image.load()  # a TIFF turns itself here, and drops its orientation tag
    if (turn := _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))) is None:
        return image
    turned = image.transpose(turn)
    turned.info = {key: value for key, value in image.info.items() if key == "transparency"}
    return turned


def _to_rgb(image: Image.Image) -> Image.Image:
    """In strips, so that the steps on the way never hold a large scan several times over."""
    if image.mode == "RGB" and not image.has_transparency_data:
        return image
    is_8_bit = image.mode == "I" and np.max(image.getextrema()) <= 255
    rgb, rows = Image.new("RGB", image.size, "white"), max(1, _STRIP // image.width)
    for top in range(0, image.height, rows):
        with _past_pillows_limit():
            strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        if strip.mode.startswith("I"):  # Pillow's own conversion clips 16 bits to white
            values = np.asarray(strip).clip(0, 65535)
            strip = _from_array(values.astype(np.uint8 if is_8_bit else np.uint16))
        elif strip.mode == "F":
            strip = _from_array(np.asarray(strip))
        strip = strip.convert("RGBA" if strip.has_transparency_data else "RGB")
        rgb.paste(strip, (0, top), strip if strip.mode == "RGBA" else None)
    return rgb


def to_levels(array: np.ndarray) -> np.ndarray:
    """Values from 0 to 255, as float32 unless they were uint8."""
    if array.dtype == np.uint8:
        return array
    if array.dtype == np.uint16:
        return array / np.float32(257)
    if array.dtype.kind == "f" and array.min() >= 0 and array.max() <= 1:
        return array.astype(np.float32) * 255
    raise DataError(
        f"A photo's values must be uint8, uint16, or floats from 0 to 1. These are {array.dtype} "
        f"from {array.min()} to {array.max()}."
    )


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise DataError(f"An array photo is height x width x 1, 3 or 4, not {array.shape}.")
    if array.dtype == np.uint16:  # as Pillow reads 16-bit colour
        array = (array >> 8).astype(np.uint8)
    elif array.dtype != np.uint8:
        array = to_levels(array).round().astype(np.uint8)
    return Image.fromarray(array)
