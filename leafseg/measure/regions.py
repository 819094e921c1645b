"""Separate leaves and lesions, and their geometry. Lengths and areas are in pixels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leafseg.classes import Classes
from leafseg.measure.runs import Runs
from leafseg.measure.severity import Tissue

#: A piece of tissue under this share of the largest is a speck.
SPECK_SHARE = 0.01


@dataclass(frozen=True)
class Region:
    """Pixels that touch, at a side or a corner."""

    #: From 1, in the photo.
    number: int
    area: int
    #: x, y. The top left pixel's centre is 0, 0.
    centre: tuple[float, float]
    #: Left, top, width, height.
    box: tuple[int, int, int, int]
    #: With the outlines of holes.
    perimeter: float
    #: The extents along the two principal axes.
    length: float
    width: float
    #: Whether it touches the photo's frame.
    cut: bool


@dataclass(frozen=True)
class Lesion(Region):
    #: Its class.
    name: str
    #: The number of its leaf. None where no class has the role leaf.
    leaf: int | None


@dataclass(frozen=True)
class Leaf(Region, Tissue):
    """A leaf with its lesions."""


def geometry(runs: Runs, height: int) -> list[dict[str, Any]]:
    """For each piece, the fields of a `Region` but its number."""
    length, middle = runs.length, (runs.start + runs.stop - 1) / 2
    area = runs.total(length)
    x, y = runs.total(length * middle) / area, runs.total(length * runs.row) / area
    dx, dy = middle - x[runs.piece], runs.row - y[runs.piece]
    skew = runs.total(length * dx * dy) / area
    spread = runs.total(length * (dx**2 + (length**2 - 1) / 12 - dy**2)) / area
    # Rounded, so that a square's axes are not decided by the last digit.
    angle = np.arctan2(2 * skew.round(6), spread.round(6))[runs.piece] / 2

    def extent(across: np.ndarray, down: np.ndarray) -> np.ndarray:
        along, reach = dx * across + dy * down, abs(across) * (length - 1) / 2
        # Pixel centres stop short of an outline by half the distance between their rows.
        margin = runs.least(np.maximum(abs(across), abs(down)))
        return margin - runs.least(-along - reach) - runs.least(along - reach)

    extents = extent(np.cos(angle), np.sin(angle)), extent(-np.sin(angle), np.cos(angle))
    left, top = runs.least(runs.start), runs.least(runs.row)
    right, bottom = -runs.least(-runs.stop), 1 - runs.least(-runs.row)
    fields = {
        "area": area.astype(int).tolist(),
        "centre": zip(x.tolist(), y.tolist(), strict=True),
        "box": map(
            tuple, np.stack([left, top, right - left, bottom - top], 1).astype(int).tolist()
        ),
        "perimeter": runs.perimeters().tolist(),
        "length": np.maximum(*extents).tolist(),
        "width": np.minimum(*extents).tolist(),
        "cut": ((left == 0) | (top == 0) | (right == runs.width) | (bottom == height)).tolist(),
    }
    return [dict(zip(fields, one, strict=True)) for one in zip(*fields.values(), strict=True)]


def reading_order(pieces: list[dict[str, Any]]) -> list[int]:
    """Row by row, from the left. A row ends where a centre lies below its first piece."""
    rows, bottom = {}, -1
    for i in sorted(range(len(pieces)), key=lambda i: pieces[i]["centre"][1]):
        (x, y), (_, top, _, height) = pieces[i]["centre"], pieces[i]["box"]
        bottom = bottom if y < bottom else top + height
        rows[i] = bottom, x
    return sorted(rows, key=rows.__getitem__)


def tissue_of(runs: Runs, classes: Classes) -> Runs:
    leaf = classes.ids("leaf")
    return runs.among(leaf and leaf + classes.ids("lesion"))


def erase_specks(mask: np.ndarray, classes: Classes, smallest: float) -> int:
    """Turn tiny pieces of tissue, which would each count as a leaf, into background.

    It works in place, and returns how many pixels it changed.
    """
    if not classes.ids("background") or classes.ids(None):
        return 0
    tissue = tissue_of(Runs.of(mask), classes).merged()
    area = tissue.total(tissue.length)
    specks = area < max(smallest, SPECK_SHARE * area.max(initial=0))
    tissue[specks[tissue.piece]].fill(mask, classes.ids("background")[0])
    return int(area[specks].sum())
