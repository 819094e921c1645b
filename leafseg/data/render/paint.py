"""Noise and blending. Pictures are float32 RGB from 0 to 1."""

import colorsys

import cv2
import numpy as np
from numpy.random import Generator

from leafseg.data.photos import Shape

Range = tuple[float, float]


def noise(rng: Generator, shape: Shape, scale: float, octaves: int = 1) -> np.ndarray:
    """Smooth noise of about unit deviation, whose largest features span ``scale`` pixels."""
    total = np.zeros(shape, np.float32)
    for octave in range(octaves):
        cells = [int(side / max(scale / 2**octave, 1)) + 2 for side in shape]
        grid = rng.standard_normal(cells, dtype=np.float32)
        total += cv2.resize(grid, shape[::-1], interpolation=cv2.INTER_CUBIC) * 0.55**octave
    return total


def colour(rng: Generator, hue: Range, saturation: Range, value: Range) -> np.ndarray:
    """A random colour, with the hue in degrees."""
    hsv = rng.uniform(*hue) / 360 % 1, rng.uniform(*saturation), rng.uniform(*value)
    return np.array(colorsys.hsv_to_rgb(*hsv), np.float32)


def blend(picture: np.ndarray, top: np.ndarray, opacity: np.ndarray) -> None:
    """Lay a colour or a picture over ``picture``, in place."""
    picture += (top - picture) * opacity.clip(0, 1)[..., None]


def blur(picture: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(picture, (0, 0), max(sigma, 0.1))
