"""A mask picture to class ids: index, palette, grey or colour, clean or blurred at the edges."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from leafseg.classes import IGNORE, Classes
from leafseg.data.formats.base import Annotation, Problem, UnknownValue
from leafseg.data.photos import Shape, open_picture, upright
from leafseg.errors import DataError

#: Values below this are taken for class numbers, and those above for grey levels.
INDEX_LIMIT = 64
_JPEG_NOISE = 32


def colour_drift(lossy: bool, grey: bool) -> int:
    """How far JPEG, or else a colour profile, moves a flat colour in any channel."""
    return 6 if not lossy else _JPEG_NOISE if grey else 56


@dataclass
class Raster:
    """A decoded mask: its distinct values, and which of them each pixel has."""

    codes: np.ndarray
    #: For each distinct value, its number in the file, or -1 for a colour.
    indices: np.ndarray
    #: For each distinct value, its (red, green, blue).
    colours: np.ndarray
    counts: np.ndarray
    #: P, L or RGB.
    mode: str
    lossy: bool

    @cached_property
    def solid(self) -> np.ndarray:
        """For each value, its pixels whose neighbours all have it too. Blended edges have none."""
        if self.lossy:  # noise leaves nothing exactly flat, and colour bleeds over two pixels
            picture = self.colours.astype(np.uint8)[self.codes]
            spread = cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
            flat = np.maximum.reduce(cv2.split(spread)) <= _JPEG_NOISE
        else:
            flat = cv2.morphologyEx(self.codes, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) == 0
        return self.counts - np.bincount(self.codes[~flat], minlength=len(self.counts))

    @property
    def grey(self) -> bool:
        return bool((self.colours == self.colours[:, :1]).all())


def read_raster(path: Path) -> Raster:
    with open_picture(path) as file:
        image, lossy = upright(file), file.format in ("JPEG", "MPO", "WEBP")
        if image.mode == "P":
            used = np.array(image.getcolors(256))
            palette = np.reshape([*(image.getpalette("RGB") or []), *[0] * 768], (-1, 3))
            counts, values = used.T
            codes = _encode(np.asarray(image), values)
            return Raster(codes, values, palette[values], counts, "P", lossy)
        flattened = _flatten(image)
        if (found := flattened.getcolors(1 << 16)) is None:
            raise DataError(f"{path} has too many colours to be a mask. Is it a photo?")
        counts = np.array([count for count, _ in found])
        colours = np.array([value for _, value in found]).reshape(len(found), -1)
        if flattened.mode == "RGB":
            pixels = np.asarray(flattened.convert("RGBX")).view("<u4")[..., 0] & 0xFFFFFF
            values = colours @ [1, 1 << 8, 1 << 16]
        else:
            pixels, values, colours = np.asarray(flattened), colours[:, 0], colours.repeat(3, 1)
    indices = np.where((colours == colours[:, :1]).all(1), colours[:, 0], -1)
    return Raster(_encode(pixels, values), indices, colours, counts, flattened.mode, lossy)


def _flatten(image: Image.Image) -> Image.Image:
    """8-bit grey or RGB, in which transparent means black."""
    if image.mode.startswith("I") or image.mode == "F":
        values = np.asarray(image)
        if values.min() < 0 or values.max() > 65535:
            raise ValueError("its values do not fit 16 bits")
        scaled = values / 257 if values.max() > 255 and not (values % 257).any() else values
        return Image.fromarray(np.where(scaled > 255, 255, scaled).round().astype(np.uint8))
    if image.mode in ("RGBA", "LA") and image.getchannel("A").getextrema() != (255, 255):
        alpha = np.asarray(image.getchannel("A"))
        # Layers are often saved half transparent, so "painted" is relative to the most opaque.
        painted = alpha > alpha.max() // 2
        colours = np.asarray(image.convert("RGB")) * painted[..., None]
        return Image.fromarray(colours if colours.any() else painted * np.uint8(255))
    return image.convert("L" if image.mode in ("1", "L", "LA") else "RGB")


def _encode(pixels: np.ndarray, values: np.ndarray) -> np.ndarray:
    table = np.zeros(values.max() + 1, np.uint8 if len(values) <= 256 else np.uint16)
    table[values] = np.arange(len(values))
    return _look_up(table, pixels)


def _look_up(table: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == table.dtype == np.uint8:  # NumPy would first widen each pixel to 64 bits
        return cv2.LUT(pixels, np.resize(table, 256))
    return table.take(pixels)


def parse_value(text: str) -> int | tuple[int, ...] | None:
    """The index or the colour that a value in ``classes.yaml`` stands for."""
    text = text.strip()
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        return tuple(bytes.fromhex(text[1:]))
    return int(text) if re.fullmatch(r"[0-9]{1,3}", text) and int(text) < 256 else None


def format_value(index: int, colour: np.ndarray) -> str:
    return str(index) if index >= 0 else "#" + bytes(colour.tolist()).hex()


@dataclass(frozen=True)
class MaskFile(Annotation):
    path: Path

    def draw(self, shape: Shape, classes: Classes) -> tuple[np.ndarray, list[Problem]]:
        raster = read_raster(self.path)
        self.check_size((raster.codes.shape[0], raster.codes.shape[1]), shape)
        seen, stated, ids, by_index = _comparable(raster, classes)
        # (values in the file, values of classes)
        distance = abs(seen[:, None] - stated).max(2)
        gap, nearest = distance.min(1), ids[distance.argmin(1)]
        mask = _look_up(nearest, raster.codes)
        if not gap.any():
            return mask, []
        numbered = by_index and stated[ids != IGNORE].max() < INDEX_LIMIT
        drift = 0 if numbered else colour_drift(raster.lossy, raster.grey)
        # Blending leaves thin lines of many values. A class that is not listed leaves areas, or
        # at least one value on many pixels.
        areas = raster.solid > 0.02 * raster.counts
        alone = (raster.counts > 1e-3 * mask.size) & (np.count_nonzero(gap) <= 2)
        if (foreign := np.flatnonzero((gap > drift) & (areas | alone))).size:
            worst = foreign[raster.counts[foreign].argmax()]
            value = format_value(raster.indices[worst] if by_index else -1, raster.colours[worst])
            raise UnknownValue(
                f"{self.path} has the value {value} on {raster.counts[worst]} pixels, which fits "
                "no class. Add it to classes.yaml, as a class or under __ignore__."
            )
        stray = (gap > 0)[raster.codes]
        _snap(mask, stray, distance[raster.codes[stray]], ids, (gap <= drift)[raster.codes])
        message = f"{self.path}: {stray.sum()} stray pixels were snapped to the nearest class."
        return mask, [Problem("stray", message)]


def _comparable(
    raster: Raster, classes: Classes
) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """The file's values and the classes' in one form, the latter's ids, and if it is indices."""
    pairs = [(parse_value(v), i) for i, entry in enumerate(classes) for v in entry.values]
    pairs += [(parse_value(value), IGNORE) for value in classes.ignored]
    numbers = {value: i for value, i in pairs if isinstance(value, int)}
    colours = {value: i for value, i in pairs if isinstance(value, tuple)}
    seen = {tuple(colour) for colour in raster.colours.tolist()}
    if raster.mode == "P":
        # A palette's indices count, unless its colours are what the classes name. Tools that
        # shrink PNG files renumber them.
        levels = any(v >= INDEX_LIMIT and i != IGNORE for v, i in numbers.items())
        named = seen <= colours.keys() or (levels and raster.grey)
        by_index = bool(numbers) and not (named and len(seen) == len(raster.indices))
    else:
        named = raster.mode == "RGB" and seen <= colours.keys()
        by_index = bool(numbers) and raster.grey and not named
    if by_index:
        stated = np.array(list(numbers))[:, None]
        return raster.indices[:, None], stated, np.array(list(numbers.values()), np.uint8), True
    table = {(value,) * 3: i for value, i in numbers.items()} | colours
    return raster.colours, np.array(list(table)), np.array(list(table.values()), np.uint8), False


def _snap(
    mask: np.ndarray, stray: np.ndarray, distance: np.ndarray, ids: np.ndarray, close: np.ndarray
) -> None:
    """Give each stray pixel the class nearest in value among those that lie around it.

    By value alone, the blend of two classes could pass for a third.
    """
    cost = distance.astype(np.int32)
    for class_id in np.unique(ids):
        body = ((mask == class_id) & close).view(np.uint8)
        core = cv2.erode(body, np.ones((2, 2), np.uint8))
        around = cv2.dilate(core, np.ones((7, 7), np.uint8))
        cost[:, ids == class_id] += 1000 * (around[stray] == 0)[:, None]
    mask[stray] = ids[cost.argmin(1)]
