"""Logits of a large photo from blended tiles, one band of rows at a time."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from leafseg.classes import Classes
from leafseg.data.photos import Shape
from leafseg.data.preprocessing import GRID, Decoded, Preprocessing, as_array
from leafseg.models.base import crop, pad_to_multiple
from leafseg.ops import upsample_argmax

OVERLAP = 0.25
#: Where the whole photo's chance of background stays past one of these, it overrules the tiles.
SURE_TISSUE, SURE_BACKGROUND = 0.2, 0.98
#: How far around a pixel of the whole photo's logits that must hold.
_REACH = 2
_CERTAIN = 1e4
#: The whole photo's weight beside the tiles', and the most logits that it counts against a lesion
#: and for one. A tile that is surer than that decides.
_SAY, _SWAY = 2, (-2, 6)


def advice_of(logits: Tensor, classes: Classes) -> Tensor:
    """What the whole photo's logits add to the tiles'.

    From inside one tile, a leaf's outline may be out of sight, and a large lesion's too. The whole
    photo says little against a lesion, as it cannot see the tiny ones.
    """
    logits, advice = logits.cpu(), torch.zeros(logits.shape)
    lesions = classes.ids("lesion")
    if rest := [i for i in range(len(classes)) if i not in lesions]:
        lead = logits[:, lesions] - logits[:, rest].amax(1, True)
        advice[:, lesions] = (_SAY * lead).clamp(*_SWAY)
    if classes.ids("leaf") and (ground := classes.ids("background")[:1]):
        chance = logits.softmax(1)[:, ground]
        most, least = (s * F.max_pool2d(s * chance, 2 * _REACH + 1, 1, _REACH) for s in (1, -1))
        sure = (least > SURE_BACKGROUND).float() - (most < SURE_TISSUE).float()
        advice[:, ground] = _CERTAIN * sure
    return advice


def _rows(maps: Tensor, top: int, bottom: int, shape: Shape) -> Tensor:
    """Some rows of (1, C, H, W) maps at another size."""
    y, x = (torch.arange(top, bottom) + 0.5) / shape[0], (torch.arange(shape[1]) + 0.5) / shape[1]
    grid = 2 * torch.stack(torch.meshgrid(x, y, indexing="xy"), 2)[None] - 1
    return F.grid_sample(maps, grid, padding_mode="border", align_corners=False)[0]


class Tiles:
    """Squares of about ``side`` pixels, each shrunk by a whole factor to about the model's size."""

    def __init__(self, photo: Decoded, side: int, preprocessing: Preprocessing) -> None:
        self.photo, self.preprocessing = photo, preprocessing
        fixed = preprocessing.fixed
        self.zoom = max(1, round(side / (min(fixed) if fixed else preprocessing.size)))
        self.shape = -(-photo.shape[0] // self.zoom), -(-photo.shape[1] // self.zoom)
        side = max(2, round(side / self.zoom / GRID)) * GRID
        self.height, self.width = np.min(
            [(side, side), self.shape, fixed or self.shape], 0
        ).tolist()

    def bands(
        self, model: Callable[[Tensor], Tensor], whole: Tensor, classes: Classes
    ) -> Iterator[tuple[int, Tensor]]:
        """Each band's top row and its logits. A band begins with the last row of the one before."""
        tops, lefts = _starts(self.shape[0], self.height), _starts(self.shape[1], self.width)
        ramp = _ramp(self.height)[:, None] * _ramp(self.width)
        advice = advice_of(whole, classes)
        # The last plane sums the weights.
        first, sums = 0, torch.zeros(len(classes) + 1, 0, self.shape[1])
        for top, done in zip(tops, [*tops[1:], self.shape[0]], strict=True):
            bottom = top + self.height
            sums = F.pad(sums, (0, 0, 0, bottom - first - sums.shape[1]))
            added = _rows(advice, first, bottom, self.shape)
            for left in lefts:
                rows, columns = slice(top - first, None), slice(left, left + self.width)
                if added[:, rows, columns].amax(0).min() < _CERTAIN / 2:  # not all background
                    sums[:-1, rows, columns] += ramp * self._logits(model, top, left)
                    sums[-1, rows, columns] += ramp
            logits = sums[:-1, : done - first] / sums[-1, : done - first].clamp_min(1e-12)
            yield first, (logits + added[:, : done - first])[None]
            sums, first = sums[:, done - 1 - first :], done - 1

    def paint(self, mask: np.ndarray, top: int, logits: Tensor) -> None:
        """Write a band's classes. Half of its first row is the band before's to write."""
        size = logits.shape[2] * self.zoom, logits.shape[3] * self.zoom
        skip = self.zoom // 2 if top else 0
        ids = upsample_argmax(logits, size)[0, skip:].numpy()
        part = mask[top * self.zoom + skip :][: len(ids)]
        part[:] = ids[: len(part), : mask.shape[1]]

    def _logits(self, model: Callable[[Tensor], Tensor], top: int, left: int) -> Tensor:
        corners = self.zoom * np.array([left, top, left + self.width, top + self.height])
        box = tuple(corners.clip(0, self.photo.shape[::-1] * 2).tolist())
        pixels = as_array(band.crop(box).reduce(self.zoom) for band in self.photo.bands)
        x = self.preprocessing.normalise(pixels)[None]
        x = x if self.preprocessing.fixed else pad_to_multiple(x, GRID)
        return crop(model(x), (self.height, self.width))[0].cpu()


def _starts(length: int, side: int) -> list[int]:
    steps = math.ceil((length - side) / (side * (1 - OVERLAP)))
    return np.linspace(0, length - side, steps + 1).round().astype(int).tolist()


def _ramp(side: int) -> Tensor:
    """A tile counts less towards its rim, where the model sees less around a pixel."""
    place = torch.arange(side) + 0.5
    return (place.minimum(side - place) / (OVERLAP * side)).clamp_max(1)
