"""One healthy leaf: outline, stalk, veins and colour."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from leafseg.data.photos import Shape
from leafseg.data.render.paint import blend, colour, noise


@dataclass
class Blade:
    picture: np.ndarray
    #: Roughly the distance to the outline in pixels, positive inside.
    depth: np.ndarray
    #: The leaf's length in pixels.
    length: float


def draw_blade(
    rng: Generator,
    shape: Shape,
    centre: tuple[float, float],
    length: float,
    angle: float,
    palmate: float = 0.2,
) -> Blade:
    """``palmate`` is the chance of a leaf shaped like a hand."""
    y, x = np.indices(shape, np.float32)
    y, x = (y - centre[0]) / length, (x - centre[1]) / length
    # u runs from the base (0) to the tip (1), and v across, both in leaf lengths.
    u = x * math.cos(angle) + y * math.sin(angle) + 0.45
    v = y * math.cos(angle) - x * math.sin(angle)
    v += rng.normal(0, 0.2) * (u - 0.5) ** 2 + 0.006 * noise(rng, shape, length / 4)
    depth, veins = (_palmate if rng.random() < palmate else _pinnate)(rng, u, v)
    depth += rng.uniform(0.001, 0.006) * noise(rng, shape, length / 14)

    stalk = np.minimum(
        rng.uniform(0.006, 0.013) - abs(v), np.minimum(u + rng.uniform(0, 0.14), 0.35 - u)
    )
    picture = np.empty((*shape, 3), np.float32)
    picture[:] = green = colour(rng, (72, 130), (0.35, 0.82), (0.22, 0.6))
    patches = 0.3 + 0.22 * noise(rng, shape, length / 3, 2)
    blend(picture, green * np.array([1.35, 1.2, 0.9], np.float32), patches)
    pale = green * 0.55 + colour(rng, (60, 90), (0.3, 0.7), (0.3, 0.5))
    vein_colour = pale if rng.random() < 0.85 else green * 0.6
    network = np.exp(-8 * abs(noise(rng, shape, length / 35)))
    strength = rng.uniform(0.3, 0.95)
    blend(picture, vein_colour, strength * (veins + 0.2 * network))
    blend(picture, pale, (stalk - depth).clip(None, stalk) * length)
    # The blade bulges between its veins, and its halves face the light differently.
    relief = 1 + rng.normal(0, 0.08) * np.tanh(v * 60) + 0.04 * noise(rng, shape, length / 16, 4)
    return Blade(picture * relief[..., None], np.maximum(depth, stalk) * length, length)


def _teeth(rng: Generator, along: np.ndarray) -> np.ndarray:
    height = rng.uniform(0.005, 0.016) * (rng.random() < 0.45)
    return height * (along * rng.uniform(14, 45) % 1 - 0.5)


def _pinnate(rng: Generator, u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A midrib with side veins: from grass-like to round or heart-shaped, whole or lobed."""
    half_width = rng.uniform(0.07, 0.15) if rng.random() < 0.12 else rng.uniform(0.17, 0.38)
    base, tip = rng.uniform(0.4, 0.9), rng.uniform(0.6, 1.4)
    heart = rng.uniform(0.2, 0.6) * (rng.random() < 0.3)
    t = (u + heart * abs(v) * (1 - u).clip(0, 1) ** 3).clip(0, 1)
    peak = base / (base + tip)
    width = half_width * (t / peak) ** base * ((1 - t) / (1 - peak)) ** tip
    lobes = rng.uniform(0.1, 0.3) if rng.random() < 0.2 else rng.uniform(0, 0.05)
    width *= 1 + lobes * np.sin(t * rng.uniform(18, 40) + np.sign(v) * rng.uniform(0, 1.5))
    depth = np.minimum(width - abs(v) + _teeth(rng, t), np.minimum(t, 1 - t) * 4 - 0.01)

    pairs = rng.uniform(6, 13)
    phase = (u - rng.uniform(0.4, 1) * abs(v) ** 0.9) * pairs + (v > 0) * rng.uniform(0, 0.5)
    side = np.exp(-(((phase % 1 - 0.5) / pairs / rng.uniform(0.002, 0.005)) ** 2))
    midrib = np.exp(-((v / (rng.uniform(0.005, 0.011) * (1.15 - t))) ** 2))
    return depth, np.maximum(midrib, 0.65 * side)


def _palmate(rng: Generator, u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lobes that spread from the stalk, each with its own vein, as on a vine or a cucumber."""
    radius, turn = np.hypot(u - 0.3, v), np.arctan2(v, u - 0.3)
    spacing = rng.uniform(0.7, 1.15)
    from_vein = abs((turn / spacing + 0.5) % 1 - 0.5)  # 0 on a vein, 0.5 between two
    reach = (0.42 + 0.2 * np.cos(turn)) * (1 - rng.uniform(0.25, 0.9) * from_vein)
    reach *= np.tanh((math.pi - abs(turn)) * 5)
    main = np.exp(-((from_vein * spacing * radius / 0.005) ** 2))
    side = np.exp(-((((radius * (1 - 0.8 * from_vein) * 12) % 1 - 0.5) / 0.04) ** 2))
    return reach - radius + _teeth(rng, turn / 3), np.maximum(main, 0.5 * side)
