"""Separate leaves and lesions in a mask."""

from dataclasses import dataclass

import cv2
import numpy as np

from leafseg.classes import Classes


@dataclass(frozen=True)
class Region:
    """Pixels that touch, at a side or a corner."""

    name: str
    area: int
    #: x, y.
    centre: tuple[float, float]
    #: Left, top, width, height.
    box: tuple[int, int, int, int]


def find_leaves(mask: np.ndarray, classes: Classes) -> list[Region]:
    """Each separate leaf with its lesions, largest first."""
    leaf = classes.ids("leaf")
    return _regions(np.isin(mask, leaf + classes.ids("lesion")), "leaf") if leaf else []


def find_lesions(mask: np.ndarray, classes: Classes) -> list[Region]:
    """Each separate lesion, by class and then largest first."""
    return [r for i in classes.ids("lesion") for r in _regions(mask == i, classes[i].name)]


def _regions(pixels: np.ndarray, name: str) -> list[Region]:
    _, _, stats, centres = cv2.connectedComponentsWithStats(pixels.view(np.uint8), connectivity=8)
    regions = [
        Region(name, area, (x, y), (left, top, width, height))
        for (left, top, width, height, area), (x, y) in zip(
            stats[1:].tolist(), centres[1:].tolist(), strict=True
        )
    ]
    return sorted(regions, key=lambda region: -region.area)
