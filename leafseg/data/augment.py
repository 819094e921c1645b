"""Augmentations of a uint8 HWC photo and its mask.

Each draws from the generator that it is given and from no global one, so a batch depends only
on its seed: threads can build it, and a resumed run sees the same pixels.
"""

import math
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from leafseg.classes import IGNORE
from leafseg.data.photos import Shape

Pair = tuple[np.ndarray, np.ndarray]
Augmentation = Callable[[Generator, np.ndarray, np.ndarray], Pair]


def warp(
    photo: np.ndarray,
    mask: np.ndarray,
    shape: Shape,
    centre: tuple[float, float] | None = None,
    degrees: float = 0,
    zoom: float = 1,
    mirror: bool = False,
    reflect: bool = False,
) -> Pair:
    """A window around a (row, column), turned, zoomed and mirrored in one resampling.

    What lies outside the photo is its reflection, or else grey and ignored.
    """
    row, column = centre or ((mask.shape[0] - 1) / 2, (mask.shape[1] - 1) / 2)
    matrix: Any = cv2.getRotationMatrix2D((float(column), float(row)), degrees, zoom)
    matrix[:, 2] -= column, row
    matrix[0] *= -1 if mirror else 1
    matrix[:, 2] += (shape[1] - 1) / 2, (shape[0] - 1) / 2
    border = cv2.BORDER_REFLECT if reflect else cv2.BORDER_CONSTANT

    def resample(array: np.ndarray, method: int, fill: int) -> np.ndarray:
        return cv2.warpAffine(array, matrix, shape[::-1], None, method, border, (fill,) * 4)

    return resample(photo, cv2.INTER_LINEAR, 128), resample(mask, cv2.INTER_NEAREST, IGNORE)


def _shape(mask: np.ndarray) -> Shape:
    return mask.shape[0], mask.shape[1]


def horizontal_flip(rng: Generator, photo: np.ndarray, mask: np.ndarray) -> Pair:
    return cv2.flip(photo, 1), cv2.flip(mask, 1)


def vertical_flip(rng: Generator, photo: np.ndarray, mask: np.ndarray) -> Pair:
    return cv2.flip(photo, 0), cv2.flip(mask, 0)


def flip(rng: Generator, photo: np.ndarray, mask: np.ndarray) -> Pair:
    return (horizontal_flip if rng.random() < 0.5 else vertical_flip)(rng, photo, mask)


def rotate(rng: Generator, photo: np.ndarray, mask: np.ndarray) -> Pair:
    return warp(photo, mask, _shape(mask), degrees=rng.uniform(-90, 90))


def crop(rng: Generator, photo: np.ndarray, mask: np.ndarray) -> Pair:
    share = rng.uniform(0.6, 0.9)
    height, width = (math.ceil(side * share) for side in mask.shape)
    top, left = rng.integers(len(mask) - height + 1), rng.integers(mask.shape[1] - width + 1)
    box = np.s_[top : top + height, left : left + width]
    return photo[box], mask[box]


def rescale(rng: Generator, photo: np.ndarray, mask: np.ndarray) -> Pair:
    return warp(photo, mask, _shape(mask), zoom=rng.uniform(0.7, 1.3))


def _on_photo(change: Callable[[Generator, np.ndarray], np.ndarray]) -> Augmentation:
    return lambda rng, photo, mask: (change(rng, photo), mask)


def _linear(photo: np.ndarray, gain: Any = 1.0, offset: Any = 0.0) -> np.ndarray:
    """``photo * gain + offset``, with one number or one for each channel."""
    table = np.arange(256.0)[:, None] * gain + offset + np.zeros(3)
    return cv2.LUT(photo, table.round().clip(0, 255).astype(np.uint8)[None])


def _brightness(rng: Generator, photo: np.ndarray) -> np.ndarray:
    return _linear(photo, rng.uniform(0.72, 1.3))


def _contrast(rng: Generator, photo: np.ndarray) -> np.ndarray:
    gain = rng.uniform(0.75, 1.25)
    return _linear(photo, gain, (1 - gain) * np.mean(cv2.mean(photo)[:3]))


def _saturation(rng: Generator, photo: np.ndarray) -> np.ndarray:
    gain = rng.uniform(0.7, 1.3)
    return cv2.transform(photo, gain * np.eye(3) + (1 - gain) * np.array([0.299, 0.587, 0.114]))


def _hue_saturation(rng: Generator, photo: np.ndarray) -> np.ndarray:
    hsv = cv2.cvtColor(photo, cv2.COLOR_RGB2HSV)  # hue runs to 180
    hsv[..., 0] = (hsv[..., 0].astype(int) + rng.integers(-8, 9)) % 180
    return _saturation(rng, cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB))


def _clahe(rng: Generator, photo: np.ndarray) -> np.ndarray:
    lab = cv2.cvtColor(photo, cv2.COLOR_RGB2LAB)
    lab[..., 0] = cv2.createCLAHE(rng.uniform(1, 4)).apply(np.ascontiguousarray(lab[..., 0]))
    return cv2.cvtColor(lab, cv2.COLOR_LAB2RGB)


def _noise(rng: Generator, photo: np.ndarray) -> np.ndarray:
    grain = rng.standard_normal(photo.shape, dtype=np.float32) * np.float32(rng.uniform(2, 7))
    return cv2.add(photo, grain, dtype=cv2.CV_8U)


AUGMENTATIONS: dict[str, Augmentation] = {
    "flip": flip,
    "horizontal_flip": horizontal_flip,
    "vertical_flip": vertical_flip,
    "rotate": rotate,
    "crop": crop,
    "rescale": rescale,
    "brightness": _on_photo(_brightness),
    "contrast": _on_photo(_contrast),
    "brightness_contrast": _on_photo(lambda rng, photo: _contrast(rng, _brightness(rng, photo))),
    "saturation": _on_photo(_saturation),
    "hue_saturation": _on_photo(_hue_saturation),
    "white_balance": _on_photo(lambda rng, photo: _linear(photo, rng.uniform(0.92, 1.08, 3))),
    "rgb_shift": _on_photo(lambda rng, photo: _linear(photo, 1, rng.uniform(-20, 20, 3))),
    "clahe": _on_photo(_clahe),
    "blur": _on_photo(lambda rng, photo: cv2.GaussianBlur(photo, (0, 0), rng.uniform(0.5, 1.4))),
    "noise": _on_photo(_noise),
    "posterize": _on_photo(lambda rng, photo: photo & np.uint8(256 - 2 ** rng.integers(2, 5))),
}
