"""What a leaf lies on."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from leafseg.data.photos import Shape
from leafseg.data.render.blade import draw_blade
from leafseg.data.render.paint import blend, blur, colour, noise


def _textured(base: np.ndarray, texture: np.ndarray) -> np.ndarray:
    return base * (1 + texture).clip(0.1, None)[..., None]


def _paper(rng: Generator, shape: Shape) -> np.ndarray:
    return _textured(colour(rng, (0, 360), (0, 0.1), (0.78, 1)), 0.008 * noise(rng, shape, 3))


def _grey(rng: Generator, shape: Shape) -> np.ndarray:
    texture = rng.uniform(0.01, 0.07) * noise(rng, shape, rng.uniform(2, 12), 2)
    return _textured(colour(rng, (0, 360), (0, 0.15), (0.35, 0.75)), texture)


def _black(rng: Generator, shape: Shape) -> np.ndarray:
    return _textured(colour(rng, (0, 360), (0, 0.3), (0.02, 0.12)), 0.15 * noise(rng, shape, 4))


def _cloth(rng: Generator, shape: Shape) -> np.ndarray:
    y, x = np.indices(shape, np.float32) * rng.uniform(0.6, 1.6)
    texture = 0.08 * np.sin(x) * np.sin(y) + 0.08 * noise(rng, shape, max(shape) / 5, 2)
    return _textured(colour(rng, (195, 375), (0.3, 0.85), (0.3, 0.85)), texture)


def _wood(rng: Generator, shape: Shape) -> np.ndarray:
    across = np.indices(shape, np.float32)[rng.integers(2)]
    rings = np.sin(across * rng.uniform(0.15, 0.6) + 3 * noise(rng, shape, max(shape) / 3, 2))
    texture = 0.08 * rings + 0.03 * noise(rng, shape, 3)
    return _textured(colour(rng, (18, 40), (0.3, 0.65), (0.4, 0.88)), texture)


def _soil(rng: Generator, shape: Shape) -> np.ndarray:
    clods = noise(rng, shape, max(shape) / rng.uniform(12, 40), 4)
    lit = clods - np.roll(clods, 2, (0, 1))
    picture = _textured(colour(rng, (12, 38), (0.2, 0.65), (0.22, 0.62)), 0.14 * clods + 0.2 * lit)
    stones = 4 * (noise(rng, shape, max(shape) / 45) - 1.8)
    blend(picture, colour(rng, (20, 50), (0, 0.3), (0.45, 0.8)), stones)
    return picture


def _foliage(rng: Generator, shape: Shape) -> np.ndarray:
    """Other leaves, darker and out of focus. They count as background."""
    small = max(shape[0] // 4, 8), max(shape[1] // 4, 8)
    picture = _soil(rng, small) * np.float32(rng.uniform(0.3, 0.9))
    for _ in range(rng.integers(6, 18)):
        centre = rng.uniform(0, small[0]), rng.uniform(0, small[1])
        blade = draw_blade(
            rng, small, centre, max(small) * rng.uniform(0.2, 0.5), rng.uniform(0, 7)
        )
        blend(picture, blade.picture * np.float32(rng.uniform(0.4, 0.9)), blade.depth + 0.5)
    return cv2.resize(blur(picture, max(small) * rng.uniform(0.006, 0.016)), shape[::-1])


BACKGROUNDS: dict[str, Callable[[Generator, Shape], np.ndarray]] = {
    "paper": _paper,
    "grey": _grey,
    "black": _black,
    "cloth": _cloth,
    "wood": _wood,
    "soil": _soil,
    "foliage": _foliage,
}
