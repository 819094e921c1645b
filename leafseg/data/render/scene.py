"""A leaf on a background, lit and photographed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from PIL import Image

from leafseg.classes import Classes
from leafseg.data.photos import Shape
from leafseg.data.render.backgrounds import BACKGROUNDS
from leafseg.data.render.blade import Blade, draw_blade
from leafseg.data.render.lesions import DISEASES, LOOKS, draw_lesions
from leafseg.data.render.paint import blend, blur, noise
from leafseg.errors import UsageError
from leafseg.files import StrPath


@dataclass(frozen=True)
class Scene:
    #: uint8 RGB.
    photo: np.ndarray
    #: uint8: 0 background, 1 leaf, 2 lesion.
    mask: np.ndarray
    #: One of `DISEASES`, or None for a healthy leaf.
    disease: str | None


def render_leaf(
    seed: int,
    shape: Shape = (384, 512),
    *,
    diseases: Sequence[str | None] = (*DISEASES, None),
    backgrounds: Sequence[str] = tuple(BACKGROUNDS),
) -> Scene:
    """Render one leaf. The seed decides everything, the pick of disease and background too."""
    if unknown := {*diseases} - {*DISEASES, None} or {*backgrounds} - {*BACKGROUNDS}:
        raise UsageError(f"The renderer has no {unknown.pop()!r}.")
    rng = np.random.default_rng(seed)
    disease = diseases[int(rng.integers(len(diseases)))]
    picture = BACKGROUNDS[backgrounds[int(rng.integers(len(backgrounds)))]](rng, shape)

    angle = rng.uniform(0, 2 * math.pi)
    room = 1 / math.hypot(math.cos(angle) / shape[1], math.sin(angle) / shape[0])
    centre = shape[0] * rng.uniform(0.45, 0.55), shape[1] * rng.uniform(0.45, 0.55)
    blade = draw_blade(rng, shape, centre, room * rng.uniform(0.62, 0.92), angle)
    mask = (blade.depth > 0).astype(np.uint8)
    if disease:
        mask[draw_lesions(rng, blade, LOOKS[disease])] = 2

    _lay_down(rng, picture, blade)
    return Scene(_photograph(rng, picture), mask, disease)


def _lay_down(rng: Generator, picture: np.ndarray, blade: Blade) -> None:
    """Put the leaf, with its shadow and its gloss, on the background."""
    cover = (blade.depth + 0.5).clip(0, 1)
    shape, lift = (cover.shape[0], cover.shape[1]), blade.length * rng.uniform(0.003, 0.02)
    shadow = np.roll(blur(cover, lift), tuple(rng.normal(0, lift, 2).astype(int)), (0, 1))
    picture *= (1 - rng.uniform(0.1, 0.6) * shadow)[..., None]
    gloss = np.tanh(noise(rng, shape, blade.length / 4, 5).clip(0, None) ** 2 / 5)
    blend(blade.picture, np.array([0.9, 0.93, 0.95], np.float32), gloss * rng.uniform(0, 0.45))
    blend(picture, blade.picture, cover)


def _photograph(rng: Generator, picture: np.ndarray) -> np.ndarray:
    """Uneven light, a cast shadow, white balance, focus and sensor noise."""
    shape = picture.shape[0], picture.shape[1]
    light = rng.uniform(0.85, 1.15) + rng.uniform(0.02, 0.1) * noise(rng, shape, max(shape) / 1.5)
    if rng.random() < 0.25:
        shade = (noise(rng, shape, max(shape) / 2) * rng.uniform(3, 15)).clip(0, 1)
        light *= 1 - rng.uniform(0.15, 0.45) * shade
    picture = picture * light[..., None] * rng.uniform(0.93, 1.07, 3).astype(np.float32)
    picture = blur(picture.astype(np.float32), rng.uniform(0.3, 0.9))
    picture += rng.uniform(0.002, 0.015) * rng.standard_normal(picture.shape, dtype=np.float32)
    return (picture.clip(0, 1) * 255 + 0.5).astype(np.uint8)


def write_rendered(
    folder: StrPath, count: int, *, seed: int = 0, shape: Shape = (384, 512), **options: Any
) -> Path:
    """Write ``images/``, ``masks/`` and ``classes.yaml`` for seeds from ``seed`` on."""
    folder = Path(folder)
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for number in range(seed, seed + count):
        scene = render_leaf(number, shape, **options)
        Image.fromarray(scene.photo).save(folder / "images" / f"leaf_{number}.jpg", quality=92)
        Image.fromarray(scene.mask).save(folder / "masks" / f"leaf_{number}.png")
    names = ("background", "leaf", "lesion")
    classes = Classes.of({name: {"value": i} for i, name in enumerate(names)})
    (folder / "classes.yaml").write_text(classes.to_yaml(), encoding="utf-8")
    return folder
