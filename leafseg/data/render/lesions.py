"""Six kinds of symptom. They are drawn from the imagination and stand for no real pathogen."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from leafseg.data.render.blade import Blade
from leafseg.data.render.paint import Range, blend, colour, noise

Hsv = tuple[Range, Range, Range]


@dataclass(frozen=True)
class Look:
    count: Range
    radius: Range  # in leaf lengths
    ragged: float
    centre: Hsv
    rim: Hsv
    rim_width: float  # as a share of the radius
    soft: float = 0.0  # the width of the fade into healthy tissue, as a share of the radius
    grain: float = 0.08
    at_margin: bool = False


_YELLOW: Hsv = ((44, 58), (0.6, 0.9), (0.65, 0.88))
_DARK: Hsv = ((5, 30), (0.4, 0.8), (0.12, 0.3))
_WHITE: Hsv = ((50, 110), (0.02, 0.12), (0.75, 0.92))
_CREAM: Hsv = ((54, 66), (0.4, 0.65), (0.75, 0.92))
_TAN: Hsv = ((22, 36), (0.45, 0.7), (0.38, 0.65))
LOOKS = {
    "rust": Look(
        (5, 40), (0.008, 0.03), 0.14, ((18, 32), (0.8, 1), (0.65, 0.92)), _YELLOW, 0.4, 0.15, 0.16
    ),
    "brown_spot": Look((2, 16), (0.012, 0.05), 0.12, _DARK, _YELLOW, 0.2, 0.1),
    "grey_spot": Look(
        (2, 14), (0.014, 0.05), 0.08, ((20, 50), (0.04, 0.2), (0.5, 0.72)), _DARK, 0.25
    ),
    "blight": Look(
        (1, 3), (0.07, 0.2), 0.22, _TAN, _DARK, 0.1, 0.02, 0.12, True
    ),
    "mildew": Look((3, 14), (0.025, 0.075), 0.25, _WHITE, _WHITE, 0.3, 0.4),
    "mosaic": Look((6, 26), (0.018, 0.055), 0.42, _CREAM, _CREAM, 0.3, 0.15, 0.04),
}  # fmt: skip
DISEASES = tuple(LOOKS)


def draw_lesions(rng: Generator, blade: Blade, look: Look) -> np.ndarray:
    """Paint a disease on the blade, and return where it is."""
    shape = blade.depth.shape[0], blade.depth.shape[1]
    reach = 0.05 * blade.length if look.at_margin else np.inf
    sites = np.flatnonzero((blade.depth > 0.015 * blade.length) & (blade.depth < reach))
    if not sites.size:
        return np.zeros(shape, bool)
    # Distance from the nearest lesion's centre in radii, and that lesion's radius.
    distance, radii = np.full(shape, 9, np.float32), np.ones(shape, np.float32)
    typical = blade.length * math.sqrt(look.radius[0] * look.radius[1])
    roughness = np.exp(look.ragged * noise(rng, shape, typical, 3))
    for site in rng.choice(sites, round(rng.uniform(*look.count))):
        row, column = divmod(int(site), shape[1])
        radius = blade.length * math.exp(rng.uniform(*np.log(look.radius)))
        span = int(4 * radius) + 1
        top, left = max(row - span, 0), max(column - span, 0)
        box = np.s_[top : row + span, left : column + span]
        y, x = np.indices(distance[box].shape, np.float32)
        stretch = rng.uniform(0.8, 1.25)
        own = np.hypot((y + top - row) * stretch, (x + left - column) / stretch) / radius
        own *= roughness[box]
        radii[box][own < distance[box]] = radius
        np.minimum(distance[box], own, out=distance[box])

    tissue = np.empty_like(blade.picture)
    tissue[:] = colour(rng, *look.centre)
    to_rim = (distance - 1 + look.rim_width) / (0.5 * look.rim_width) + 0.5
    blend(tissue, colour(rng, *look.rim), to_rim)
    rings = rng.uniform(0, 0.07) * np.sin(distance * rng.uniform(12, 25))
    tissue *= (1 + rings + look.grain * noise(rng, shape, max(typical / 5, 2), 2))[..., None]
    # Half opaque at distance 1, so that the mask's edge is where the eye puts it.
    opacity = 0.5 + (1 - distance) / np.maximum(look.soft, 1 / radii)
    blend(blade.picture, tissue, opacity.clip(0, rng.uniform(0.8, 1)))
    return (distance < 1) & (blade.depth > 0)
